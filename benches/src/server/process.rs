//! The `tripletide` command beside this program, serving from a temporary directory.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use reqwest::blocking::{Body, Client, Response};
use serde_json::Value;

pub(crate) fn program() -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name("tripletide");
    ensure!(path.exists(), "build the command first: cargo build --release --workspace");
    Ok(path)
}

/// The processor time of the threads that a process has now, in milliseconds.
pub(crate) fn processor_time(process: u32) -> Result<f64> {
    let time = |task: fs::DirEntry| {
        fs::read_to_string(task.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    Ok(fs::read_dir(format!("/proc/{process}/task"))?.flatten().filter_map(time).sum::<f64>() / 1e6)
}

pub(crate) fn resident_bytes(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).context("this needs Linux")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kibibytes.context("no VmRSS")?.parse::<f64>()? * 1024.0)
}

pub(crate) struct Server {
    child: Child,
    url: String,
    client: Client,
}

impl Server {
    pub(crate) fn start(data: &Path) -> Result<Self> {
        let mut command = Command::new(program()?);
        let mut child = command
            .args(["serve", "--listen", "127.0.0.1:0", "--data"])
            .arg(data)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut log = BufReader::new(child.stderr.take().context("no log")?).lines().map_while(Result::ok);
        let url =
            log.find_map(|line| Some(serde_json::from_str::<Value>(&line).ok()?["url"].as_str()?.to_owned()));
        thread::spawn(|| log.for_each(drop));
        let client = Client::builder().no_proxy().timeout(None).tls_certs_only([]).build()?;
        Ok(Self { child, url: url.context("the server did not start")?, client })
    }

    /// `line` is a method and a path.
    pub(crate) fn open(&self, line: &str, body: impl Into<Body>) -> Result<Response> {
        let (method, path) = line.split_once(' ').context("no path")?;
        let request =
            self.client.request(Method::from_bytes(method.as_bytes())?, format!("{}{path}", self.url));
        let response = request.body(body).send()?;
        ensure!(response.status().is_success(), "{line}: {}", response.text()?);
        Ok(response)
    }

    pub(crate) fn call(&self, line: &str, body: impl Into<Body>) -> Result<String> {
        Ok(self.open(line, body)?.text()?)
    }

    pub(crate) fn resident_megabytes(&self) -> Result<f64> {
        Ok(resident_bytes(self.child.id())? / 1e6)
    }

    pub(crate) fn processor_time(&self) -> Result<f64> {
        processor_time(self.child.id())
    }
}

/// With SIGKILL.
impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
