//! A server in a process of its own, on a free port.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_tripletide");
pub(crate) const VALUES: &str = "SELECT ?v { ?s <urn:v> ?v }";

pub(crate) struct Server {
    pub url: String,
    pub folder: TempDir,
    pub log: Arc<Mutex<Vec<Value>>>,
    /// Shell commands to run before the server.
    pub preamble: &'static str,
    pub flags: &'static str,
    process: Option<Child>,
    client: Client,
}

pub(crate) fn client() -> Client {
    Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// N-Quads, from each event's second and value.
pub(crate) fn events(events: impl IntoIterator<Item = (u64, u64)>) -> String {
    let event = |(second, value)| {
        format!(
            "<urn:e{second}-{value}> <http://www.w3.org/ns/prov#generatedAtTime> \"{}\"^^<http://www.w3.org/2001/XMLSchema#integer> .\n\
             <urn:s> <urn:v> \"{value}\"^^<http://www.w3.org/2001/XMLSchema#integer> <urn:e{second}-{value}> .\n",
            second * 1000
        )
    };
    events.into_iter().map(event).collect()
}

pub(crate) fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}

/// `seq: value value`
pub(crate) fn show(report: &Value) -> String {
    let rows = report["results"]["bindings"].as_array().unwrap_or_else(|| panic!("{report}"));
    let values = rows
        .iter()
        .flat_map(|row| row.as_object().unwrap().values())
        .map(|term| term["value"].as_str().unwrap());
    format!("{}: {}", report["seq"], values.collect::<Vec<_>>().join(" "))
}

pub(crate) fn lines(response: Response) -> impl Iterator<Item = String> {
    assert_eq!(response.status(), 200);
    BufReader::new(response).lines().map(Result::unwrap)
}

#[track_caller]
pub(crate) fn assert_refused(request: RequestBuilder, status: u16, cause: &str) {
    let response = request.send().unwrap();
    let (code, media_type) = (response.status(), response.headers().get("content-type").cloned());
    let text = response.text().unwrap();
    assert!(
        code == status && media_type.is_some_and(|name| name == "application/problem+json"),
        "{code}: {text}"
    );
    assert!(parse(&text)["detail"].as_str().unwrap().contains(cause), "expected {cause:?} in {text}");
}

#[track_caller]
pub(crate) fn ok(request: RequestBuilder) -> String {
    let response = request.send().unwrap();
    let (status, text) = (response.status(), response.text().unwrap());
    assert!(status.is_success(), "{status}: {text}");
    text
}

impl Server {
    pub(crate) fn new(config: &str) -> Self {
        let mut server = Self::unstarted(config);
        server.start();
        server
    }

    pub(crate) fn unstarted(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let server = Self {
            url: String::new(),
            folder,
            log: Arc::default(),
            preamble: "",
            flags: "",
            process: None,
            client: client(),
        };
        server.write("config.toml", config);
        server
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn start(&mut self) {
        self.start_on("127.0.0.1:0");
    }

    pub(crate) fn start_on(&mut self, address: &str) {
        let mut process = Command::new("sh")
            .args([
                "-c",
                &format!(
                    "{} exec \"$0\" serve --config config.toml --listen {address} {}",
                    self.preamble, self.flags
                ),
                PROGRAM,
            ])
            .current_dir(&self.folder)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok)
            .map(|line| if line.starts_with("error: ") { line.into() } else { parse(&line) });
        self.process = Some(process);
        let listening = log.find(|line| line["message"] == "listening").unwrap();
        assert!(listening["data"].as_str().unwrap().ends_with("tripletide-data"));
        self.url = listening["url"].as_str().unwrap().into();
        let kept = Arc::clone(&self.log);
        thread::spawn(move || log.for_each(|line| kept.lock().unwrap().push(line)));
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Gives the exit status.
    pub(crate) fn stop(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.wait()
    }

    pub(crate) fn wait(&mut self) -> Option<i32> {
        self.process.take().unwrap().wait().unwrap().code()
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    /// `line` is a method and a path.
    pub(crate) fn call(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.client.request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{path}", self.url))
    }

    pub(crate) fn send(&self, line: &str, body: &str) -> RequestBuilder {
        self.call(line).body(body.to_owned())
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        parse(&ok(self.call(line)))
    }

    pub(crate) fn publish(&self, values: impl IntoIterator<Item = (u64, u64)>) -> Value {
        parse(&ok(self.send("POST /streams/s/events", &events(values))))
    }

    pub(crate) fn reports(&self, name: &str) -> Vec<String> {
        ok(self.call(&format!("GET /queries/{name}/results")))
            .lines()
            .map(|line| show(&parse(line)))
            .collect()
    }

    /// The command, in the server's folder and aimed at it.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = crate::commands::command(line);
        command.current_dir(&self.folder).env("TRIPLETIDE_SERVER", &self.url);
        command
    }

    /// The exit status, standard output and standard error.
    pub(crate) fn run(&self, line: &str) -> (i32, String, String) {
        crate::commands::finish(self.command(line).spawn().unwrap())
    }

    #[track_caller]
    pub(crate) fn output(&self, line: &str) -> String {
        let (status, output, errors) = self.run(line);
        assert_eq!(status, 0, "{errors}");
        output
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
