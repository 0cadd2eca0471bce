//! Finds what RSP-QL, C-SPARQL, CQELS and EP-SPARQL add to SPARQL, and edits it away.

use std::ops::Range;

use tripletide_model::Span;

use super::edits::Edited;
use super::prologue::Prologue;
use super::tokens::{Kind, Token};
use crate::error::Problem;
use crate::functions::{AGGREGATE_KEYWORDS, EXTENSION, FUNCTION_KEYWORDS};
use crate::query::Emit;
use crate::window::{Extent, Window, positive_span};

const OUTPUT_OPERATORS: [(&str, Emit); 3] =
    [("RSTREAM", Emit::Whole), ("ISTREAM", Emit::Added), ("DSTREAM", Emit::Removed)];
const SEQUENCE_OPERATORS: [&str; 6] =
    ["seq", "equals", "optionalseq", "seqoptional", "equalsoptional", "optionalequals"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    #[default]
    Sparql,
    RspQl,
    CSparql,
    Cqels,
}

/// What a query says besides its SPARQL.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub dialect: Dialect,
    pub name: Option<String>,
    pub emit: Option<Emit>,
    pub every: Option<Span>,
    pub windows: Vec<Window>,
    /// Where each window's stream is named.
    pub stream_spans: Vec<Range<usize>>,
    /// The windows that are part of the default graph, as C-SPARQL's are.
    pub default_windows: Vec<usize>,
}

pub(crate) struct Rewritten<'a> {
    pub sparql: Edited<'a>,
    pub declarations: Declarations,
    /// A `CONSTRUCT` template that names graphs, as an `INSERT`, where SPARQL allows that.
    pub quad_template: Option<Edited<'a>>,
    /// Whether the first `SELECT`, if there is one, is `SELECT *`.
    pub selects_all: Option<bool>,
}

pub(crate) fn rewrite<'a>(
    text: &'a str,
    tokens: &[Token<'a>],
    prologue: &Prologue,
) -> Result<Rewritten<'a>, Problem> {
    let part = tokens.first().zip(tokens.last()).map_or(0..0, |(first, last)| first.start..last.end());
    let rewritten = Rewritten {
        sparql: Edited::new(text, part),
        declarations: Declarations::default(),
        quad_template: None,
        selects_all: None,
    };
    let mut rewriter =
        Rewriter { text, tokens, next: 0, prologue, rewritten, window_iris: Vec::new(), blocks: Vec::new() };
    while let Some(token) = tokens.get(rewriter.next) {
        rewriter.next += 1;
        if token.kind == Kind::Word {
            rewriter.keyword(token)?;
        }
    }
    rewriter.name_blocks()?;
    Ok(rewriter.rewritten)
}

struct Rewriter<'a, 'b> {
    text: &'a str,
    tokens: &'b [Token<'a>],
    next: usize,
    prologue: &'b Prologue,
    rewritten: Rewritten<'a>,
    /// For each window, the IRI by which a block can name it.
    window_iris: Vec<Option<String>>,
    /// The keyword and the name of each `WINDOW` and `GRAPH` block, which may precede the declaration.
    blocks: Vec<(Token<'a>, Token<'a>)>,
}

impl<'a> Rewriter<'a, '_> {
    fn keyword(&mut self, token: &Token<'a>) -> Result<(), Problem> {
        let word = token.text.to_ascii_lowercase();
        match word.as_str() {
            "register" => self.register(token)?,
            "select" | "construct" | "describe" | "ask" => self.form(token),
            "true" | "false" if token.text != word => self.replace_from(token, word),
            "from" => self.from(token)?,
            "stream" => self.stream_block(token)?,
            "window" | "graph" => self.blocks.extend(self.peek(0).map(|name| (*token, name))),
            "not" if self.eat(&["FOLLOWED", "BY"]) => self.absence(token)?,
            "service" => {
                let problem = Problem::new(
                    token.span(),
                    "SERVICE is not supported: nothing is fetched from the network",
                );
                return Err(problem.advise("load the data with --static instead"));
            }
            "insert" | "delete" | "load" | "clear" | "drop" => {
                return Err(Problem::new(token.span(), format!("{} is an update, not a query", token.text)));
            }
            word if SEQUENCE_OPERATORS.contains(&word) => {
                self.replace_from(token, format!("SERVICE <{EXTENSION}{word}>"))
            }
            word if FUNCTION_KEYWORDS.contains(&word) => {
                self.replace_from(token, format!("<{EXTENSION}{word}>"))
            }
            word if AGGREGATE_KEYWORDS.contains(&word) => self.aggregate(token, word)?,
            _ => {}
        }
        Ok(())
    }

    /// `REGISTER RSTREAM|ISTREAM|DSTREAM|STREAM|QUERY name [COMPUTED EVERY duration] AS`
    fn register(&mut self, keyword: &Token<'a>) -> Result<(), Problem> {
        if !self.output_operator() && !self.eat(&["STREAM"]) && !self.eat(&["QUERY"]) {
            return Err(self.expected("RSTREAM, ISTREAM, DSTREAM, STREAM or QUERY"));
        }
        let name = match self.peek(0) {
            Some(name) if name.kind == Kind::Word => self.words_until(&["AS", "COMPUTED"]).0.replace(' ', ""),
            _ => self.name("the query's name")?.0,
        };
        self.rewritten.declarations.name = Some(name).filter(|name| !name.is_empty());
        if self.eat(&["COMPUTED", "EVERY"]) {
            let (every, span) = self.words_until(&["AS"]);
            self.rewritten.declarations.every =
                Some(positive_span(&every).map_err(|error| Problem::new(span, error))?);
        }
        if !self.eat(&["AS"]) {
            return Err(self.expected("AS"));
        }
        self.replace_from(keyword, " ");
        Ok(())
    }

    fn output_operator(&mut self) -> bool {
        let emit = OUTPUT_OPERATORS.iter().find(|(word, _)| self.eat(&[word])).map(|(_, emit)| *emit);
        self.rewritten.declarations.emit = emit.or(self.rewritten.declarations.emit);
        emit.is_some()
    }

    fn form(&mut self, keyword: &Token<'a>) {
        if self.output_operator() {
            self.replace_from(keyword, keyword.text);
        }
        if keyword.is("SELECT") {
            self.selection();
        }
        if keyword.is("CONSTRUCT")
            && let Some(close) = self.closing(self.next, "{", "}")
            && self.tokens[self.next..close].iter().any(|token| token.is("GRAPH"))
        {
            let span = self.tokens[self.next].start..self.tokens[close].end();
            let mut template = Edited::new(self.text, span.clone());
            template.replace(span.start..span.start, "INSERT ");
            template.replace(span.end..span.end, " WHERE {}");
            self.rewritten.quad_template = Some(template);
            self.rewritten.sparql.replace(span, "{}");
            self.next = close + 1;
        }
    }

    /// SPARQL lets an expression use the name that an earlier one was given. spargebra refuses that
    /// next to an aggregate, except inside `COALESCE`, which with one argument changes nothing.
    fn selection(&mut self) {
        let clause = self.tokens[self.next..]
            .iter()
            .take_while(|token| !token.is_any(&["{", "WHERE", "FROM"]))
            .count();
        let clause = &self.tokens[self.next - 1..self.next + clause];
        self.rewritten.selects_all.get_or_insert(clause.last().is_some_and(|last| last.is("*")));
        let (mut names, mut depth) = (Vec::new(), 0);
        for (index, token) in clause.iter().enumerate() {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            if token.kind != Kind::Variable || depth <= 0 {
                continue;
            }
            if clause[index - 1].is("AS") {
                names.push(&token.text[1..]);
            } else if names.contains(&&token.text[1..]) && !clause[index - 2].is("BOUND") {
                self.rewritten.sparql.replace(token.span(), format!("COALESCE({})", token.text));
            }
        }
    }

    /// `FROM NAMED WINDOW name ON stream [extent]` and `FROM [NAMED] STREAM stream [extent]`
    fn from(&mut self, keyword: &Token<'a>) -> Result<(), Problem> {
        if self.eat(&["NAMED", "WINDOW"]) {
            let (name, token) = self.name("the window's name")?;
            if !self.eat(&["ON", "STREAM"]) && !self.eat(&["ON"]) {
                return Err(self.expected("ON and the stream's name"));
            }
            let iri = self.prologue.resolve(&token)?;
            if self.window_iris.contains(&Some(iri.clone())) {
                return Err(Problem::new(token.span(), format!("window {} is declared twice", token.text)));
            }
            self.declare(Dialect::RspQl, Some(name), Some(iri))?;
        } else if self.eat(&["NAMED", "STREAM"]) {
            let iri = self.peek(0).and_then(|stream| self.prologue.resolve(&stream).ok());
            self.declare(Dialect::CSparql, None, iri)?;
        } else if self.eat(&["STREAM"]) {
            let window = self.declare(Dialect::CSparql, None, None)?;
            self.rewritten.declarations.default_windows.push(window);
        } else if self.peek(0).is_some_and(|next| next.is("WINDOW")) {
            return Err(self.expected("NAMED WINDOW"));
        } else {
            return Ok(());
        }
        self.replace_from(keyword, " ");
        Ok(())
    }

    /// `STREAM stream [extent] { … }`
    fn stream_block(&mut self, keyword: &Token<'a>) -> Result<(), Problem> {
        let window = self.declare(Dialect::Cqels, None, None)?;
        self.replace_from(keyword, format!("SERVICE <{EXTENSION}window:{window}>"));
        Ok(())
    }

    /// Reads `stream [extent]`, and gives the window's index.
    fn declare(
        &mut self,
        dialect: Dialect,
        name: Option<String>,
        iri: Option<String>,
    ) -> Result<usize, Problem> {
        let (stream, stream_token) = self.name("the stream's IRI")?;
        let Some(close) = self.closing(self.next, "[", "]") else {
            return Err(self.expected("a window such as [RANGE PT1M STEP PT5S]"));
        };
        let span = self.tokens[self.next].start..self.tokens[close].end();
        let words: Vec<_> = self.tokens[self.next + 1..close].iter().map(|token| token.text).collect();
        let extent: Extent = words.join(" ").parse().map_err(|error| Problem::new(span, error))?;
        self.next = close + 1;

        let declarations = &mut self.rewritten.declarations;
        if declarations.dialect == Dialect::Sparql {
            declarations.dialect = dialect;
        }
        let window = Window { name: name.as_ref().unwrap_or(&stream).as_str().into(), stream, extent };
        if let Some(same) =
            declarations.windows.iter().position(|other| dialect == Dialect::Cqels && *other == window)
        {
            return Ok(same);
        }
        declarations.windows.push(window);
        declarations.stream_spans.push(stream_token.span());
        self.window_iris.push(iri);
        Ok(self.window_iris.len() - 1)
    }

    /// Points each `WINDOW` block, and each `GRAPH` block on a C-SPARQL named stream, at its window.
    fn name_blocks(&mut self) -> Result<(), Problem> {
        let has_named_windows = self.window_iris.iter().any(Option::is_some);
        let graphs_are_windows = has_named_windows && self.rewritten.declarations.dialect == Dialect::CSparql;
        for (keyword, name) in std::mem::take(&mut self.blocks) {
            if keyword.is("GRAPH") && !graphs_are_windows {
                continue;
            }
            if name.kind == Kind::Variable && has_named_windows {
                self.rewritten.sparql.replace(keyword.span(), "SERVICE");
                continue;
            }
            let iri =
                if name.kind == Kind::Variable { name.text.into() } else { self.prologue.resolve(&name)? };
            match self.window_iris.iter().position(|other| other.as_ref() == Some(&iri)) {
                Some(window) => {
                    let block = format!("SERVICE <{EXTENSION}window:{window}>");
                    self.rewritten.sparql.replace(keyword.start..name.end(), block);
                }
                None if keyword.is("GRAPH") => {}
                None => {
                    let windows = self.rewritten.declarations.windows.iter().zip(&self.window_iris);
                    let named = windows.filter(|(_, iri)| iri.is_some());
                    let declared: Vec<_> =
                        named.map(|(window, _)| self.prologue.shorten(&window.name)).collect();
                    let advice = match declared.as_slice() {
                        [] => format!("add FROM NAMED WINDOW {} ON <stream> [RANGE … STEP …]", name.text),
                        _ => format!("declared windows: {}", declared.join(", ")),
                    };
                    return Err(Problem::new(name.span(), format!("window {} is not declared", name.text))
                        .advise(advice));
                }
            }
        }
        Ok(())
    }

    /// `NOT FOLLOWED BY { … } WITHIN duration`
    fn absence(&mut self, keyword: &Token<'a>) -> Result<(), Problem> {
        let block = self.next;
        self.next = self.closing(block, "{", "}").ok_or_else(|| self.expected("a group in braces"))? + 1;
        let (true, Some(duration)) = (self.eat(&["WITHIN"]), self.peek(0)) else {
            return Err(self.expected("WITHIN and a duration such as PT30S"));
        };
        let within = positive_span(duration.text).map_err(|error| Problem::new(duration.span(), error))?;
        self.rewritten.sparql.replace(self.tokens[self.next - 1].start..duration.end(), " ");
        self.next = block;
        self.replace_from(keyword, format!("SERVICE <{EXTENSION}absence:{}>", within.micros()));
        Ok(())
    }

    /// spargebra's custom aggregates take one argument and no `DISTINCT`, so both go inside a call.
    fn aggregate(&mut self, keyword: &Token<'a>, word: &str) -> Result<(), Problem> {
        let close =
            self.closing(self.next, "(", ")").ok_or_else(|| self.expected("arguments in brackets"))?;
        self.next += 1;
        let call = if self.eat(&["DISTINCT"]) { "distinct" } else { "all" };
        self.replace_from(keyword, format!("<{EXTENSION}{word}>(<{EXTENSION}{call}>("));
        self.rewritten.sparql.replace(self.tokens[close].span(), "))");
        Ok(())
    }

    fn peek(&self, ahead: usize) -> Option<Token<'a>> {
        self.tokens.get(self.next + ahead).copied()
    }

    fn eat(&mut self, words: &[&str]) -> bool {
        let found = words
            .iter()
            .enumerate()
            .all(|(ahead, word)| self.peek(ahead).is_some_and(|token| token.is(word)));
        self.next += if found { words.len() } else { 0 };
        found
    }

    fn name(&mut self, what: &str) -> Result<(String, Token<'a>), Problem> {
        let token = self.peek(0).filter(|token| matches!(token.kind, Kind::Iri | Kind::Prefixed));
        let token = token.ok_or_else(|| self.expected(what))?;
        self.next += 1;
        Ok((self.prologue.name(&token)?, token))
    }

    /// Reads words, and the hyphens and points that join them.
    fn words_until(&mut self, ends: &[&str]) -> (String, Range<usize>) {
        let is_part = |token: &&Token<'_>| {
            (token.kind == Kind::Word || token.is_any(&["-", "."]))
                && !token.is_any(ends)
                && !token.is_any(&["SELECT", "CONSTRUCT", "ASK", "DESCRIBE", "PREFIX"])
        };
        let words: Vec<_> =
            self.tokens[self.next..].iter().take_while(is_part).map(|token| token.text).collect();
        let start = self.peek(0).map_or(self.text.len(), |token| token.start);
        self.next += words.len();
        (words.join(" "), start..self.tokens[self.next - 1].end().max(start))
    }

    /// The index of the bracket that closes the one at `index`.
    fn closing(&self, index: usize, open: &str, close: &str) -> Option<usize> {
        self.tokens.get(index).filter(|token| token.is(open))?;
        let mut depth = 0;
        let length = self.tokens[index..].iter().position(|token| {
            depth += i32::from(token.is(open)) - i32::from(token.is(close));
            depth == 0
        })?;
        Some(index + length)
    }

    /// Replaces from `first` to the last token read.
    fn replace_from(&mut self, first: &Token<'a>, text: impl Into<String>) {
        self.rewritten.sparql.replace(first.start..self.tokens[self.next - 1].end(), text);
    }

    fn expected(&self, what: &str) -> Problem {
        match self.peek(0) {
            Some(token) => Problem::new(token.span(), format!("expected {what}, found `{}`", token.text)),
            None => {
                Problem::new(self.text.len()..self.text.len(), format!("expected {what}, but the text ends"))
            }
        }
    }
}
