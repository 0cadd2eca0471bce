//! Random SPARQL over a vocabulary so small that most patterns match.

use super::Random;

const NODES: [&str; 3] = [":a", ":b", ":c"];
const VARIABLES: [&str; 4] = ["?w", "?x", "?y", "?z"];

pub(super) fn triple(random: &mut Random) -> String {
    let subject = random.pick(&NODES);
    match random.below(3) {
        0 => format!("{subject} :v {} .", random.below(4)),
        _ => format!("{subject} {} {} .", random.pick(&[":p", ":q"]), random.pick(&NODES)),
    }
}

/// Where a pattern stands, which decides what it may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Top,
    Window(usize),
    /// Inside `GRAPH ?e` or `EXISTS`, where spareval departs from the standard for sub-queries and `MINUS`.
    Correlated,
}

/// Writes a query for us, and the same for an oracle that has windows and events as named graphs.
pub(super) struct Generator<'a> {
    pub random: &'a mut Random,
    pub windows: usize,
    pub fresh: usize,
}

impl Generator<'_> {
    /// The clauses before and after the place for the windows' declarations.
    pub(super) fn query(&mut self) -> (String, String) {
        let pattern = match self.windows {
            0 => self.group(3, Place::Top),
            _ => {
                let blocks: String = (0..self.windows).map(|window| self.window(2, window)).collect();
                format!(
                    "{blocks} {}",
                    if self.random.one_in(2) { self.part(2, Place::Top) } else { String::new() }
                )
            }
        };
        self.select(&pattern, true)
    }

    /// A selector's pattern.
    pub(super) fn with_context(&mut self) -> String {
        let (own, context) = (self.group(2, Place::Top), self.group(1, Place::Correlated));
        let join = self.random.pick(&[
            "",
            "",
            "OPTIONAL",
            "MINUS",
            "FILTER NOT EXISTS",
            "FILTER EXISTS",
            "{} UNION",
        ]);
        let last = self.part(1, Place::Top);
        format!("{own} {join} {{ GRAPH ?context {{ {context} }} }} {last}")
    }

    pub(super) fn for_oracle(text: &str) -> String {
        let events = (0..2).fold(text.to_owned(), |text, window| {
            text.replace(&format!("#events {window}\n"), &format!("GRAPH :events {{ ?e :in :w{window} }} "))
        });
        events.replace("WINDOW", "GRAPH")
    }

    fn variable(&mut self) -> &'static str {
        self.random.pick(&VARIABLES)
    }

    fn fresh(&mut self) -> String {
        self.fresh += 1;
        format!("?n{}", self.fresh)
    }

    fn node(&mut self) -> &'static str {
        if self.random.one_in(10) { self.random.pick(&NODES) } else { self.random.pick(&VARIABLES[..3]) }
    }

    fn window(&mut self, depth: usize, window: usize) -> String {
        format!("WINDOW :w{window} {{ {} }} ", self.group(depth, Place::Window(window)))
    }

    fn group(&mut self, depth: usize, place: Place) -> String {
        let first = self.triples();
        (0..self.random.below(3)).fold(first, |text, _| text + " " + &self.part(depth, place))
    }

    fn triples(&mut self) -> String {
        let count = self.random.pick(&[1, 1, 1, 2, 2, 3]);
        let triple = |_| match self.random.below(12) {
            0 => format!("{} {} ?z . ", self.node(), self.random.pick(&["?p", "?p", "?p", "?x"])),
            1 | 2 => format!("{} {} {} . ", self.node(), self.path(2), self.node()),
            3..6 => format!("{} :v ?z . ", self.node()),
            _ => {
                let subject = self.node();
                let object =
                    Some(self.node()).filter(|object| *object != subject).unwrap_or_else(|| self.node());
                format!("{subject} {} {object} . ", self.random.pick(&[":p", ":q"]))
            }
        };
        (0..count).map(triple).collect()
    }

    /// Alternatives and negated sets are sets in spareval, so they stand only where repeats cannot show.
    fn path(&mut self, depth: usize) -> String {
        match self.random.below(4) {
            0 if depth > 0 => format!("({}/{})", self.path(depth - 1), self.path(depth - 1)),
            1 => format!("^{}", self.random.pick(&[":p", ":q"])),
            _ => {
                let step = self
                    .random
                    .pick(&[":p", ":q", "(:p|:q)", "(:p/:q)", "(^:p|:q)", "(!:v)", "(:p+/:q)", "(:q?)"]);
                format!("{step}{}", self.random.pick(&["+", "+", "*", "?"]))
            }
        }
    }

    fn part(&mut self, depth: usize, place: Place) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return format!("FILTER ({}) ", self.condition(0));
        };
        match (self.random.below(12), place) {
            (0 | 1, _) => format!("OPTIONAL {{ {} }}", self.group(depth, place)),
            (2, _) => format!("{{ {} }} UNION {{ {} }}", self.group(depth, place), self.group(depth, place)),
            (3, Place::Top | Place::Window(_)) => format!("MINUS {{ {} }}", self.group(depth, place)),
            (4, _) => format!("BIND ({} AS {})", self.value(), self.fresh()),
            (5, _) => format!(
                "VALUES ({} {}) {{ (:a UNDEF) (:b :c) (UNDEF 1) }}",
                self.random.pick(&VARIABLES[..2]),
                self.random.pick(&VARIABLES[2..])
            ),
            (6 | 7, Place::Top | Place::Window(_)) => {
                let inner = self.group(depth, place);
                let (before, after) = self.select(&inner, false);
                format!("{{ {before} {after} }}")
            }
            (8, Place::Window(window)) => {
                format!("{{ #events {window}\n GRAPH ?e {{ {} }} }}", self.group(depth, Place::Correlated))
            }
            (8, Place::Top) if self.windows > 0 => {
                let window = self.random.below(self.windows);
                format!(
                    "{} {{ {} }}",
                    self.random.pick(&["OPTIONAL", "MINUS", "FILTER NOT EXISTS"]),
                    self.window(0, window)
                )
            }
            (9, _) => format!("{{ {} }}", self.group(depth, place)),
            _ => format!("FILTER ({}) ", self.condition(depth + 1)),
        }
    }

    fn value(&mut self) -> String {
        let (a, b) = (self.variable(), self.variable());
        self.random
            .pick(&["$a + 1", "$a * $b", "COALESCE($a, $b, 9)", "IF(BOUND($a), $b, 0)", "$a", "-$a"])
            .replace("$a", a)
            .replace("$b", b)
    }

    fn condition(&mut self, depth: usize) -> String {
        let (a, b) = (self.variable(), self.variable());
        match self.random.below(10) {
            0 => format!("{a} != {b}"),
            // The sum keeps IRIs from `>=`: the standard makes that an error, and the oracle does not.
            8 => format!("{a} {} {b}", self.random.pick(&["=", "<", ">= 0 +"])),
            1 => format!("{a} > 0 || isIRI({b})"),
            2 => format!("!BOUND({a}) || {b} = :a"),
            3 => format!("{a} NOT IN (:b, 2)"),
            4 if depth > 0 => format!(
                "{} {} {}",
                self.condition(depth - 1),
                self.random.pick(&["&&", "||"]),
                self.condition(depth - 1)
            ),
            5..8 if depth > 0 => format!(
                "{} {{ {} }}",
                self.random.pick(&["EXISTS", "NOT EXISTS"]),
                self.group(depth - 1, Place::Correlated)
            ),
            _ => format!("!sameTerm({a}, :c) || BOUND({b})"),
        }
    }

    fn select(&mut self, pattern: &str, is_outermost: bool) -> (String, String) {
        let mut columns: Vec<String> =
            VARIABLES.iter().filter(|_| !self.random.one_in(3)).map(|name| (*name).into()).collect();
        let mut modifiers = String::new();
        let selection = if self.random.one_in(3) || columns.is_empty() {
            columns.truncate(self.random.below(3));
            modifiers +=
                &if columns.is_empty() { String::new() } else { format!("GROUP BY {} ", columns.join(" ")) };
            let aggregate = self.random.pick(&[
                "COUNT(*)",
                "COUNT(_)",
                "COUNT(DISTINCT _)",
                "SUM(_)",
                "SUM(DISTINCT _)",
                "MIN(_)",
                "MAX(_)",
            ]);
            let (aggregate, name) = (aggregate.replace('_', self.variable()), self.fresh());
            modifiers += if self.random.one_in(4) { "HAVING (COUNT(*) > 1) " } else { "" };
            let selection = format!("{} ({aggregate} AS {name})", columns.join(" "));
            columns.push(name);
            selection
        } else {
            columns.extend(
                (is_outermost && self.fresh > 0).then(|| format!("?n{}", 1 + self.random.below(self.fresh))),
            );
            format!("{} {}", self.random.pick(&["", "", "DISTINCT"]), columns.join(" "))
        };
        if self.random.one_in(4) {
            let keys: String = columns
                .iter()
                .map(|column| format!("{}({column}) ", self.random.pick(&["ASC", "DESC"])))
                .collect();
            modifiers += &format!(
                "ORDER BY {keys} LIMIT {} OFFSET {}",
                1 + self.random.below(4),
                self.random.pick(&[0, 0, 1, 2])
            );
        }
        (format!("SELECT {selection}"), format!("WHERE {{ {pattern} }} {modifiers}"))
    }
}
