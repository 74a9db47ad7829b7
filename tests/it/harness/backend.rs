//! An HTTP server on loopback that remembers its requests, and can be slow or rude.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub(crate) method: String,
    /// The path and the query, as sent.
    pub(crate) target: String,
    /// By their names in lower case.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
}

pub(crate) enum Reply {
    /// The status, more header lines, and the body.
    With(u16, &'static str, String),
    HangUp,
}

impl Reply {
    pub(crate) fn json(body: &serde_json::Value) -> Self {
        Self::With(200, "content-type: application/json\r\n", body.to_string())
    }

    pub(crate) fn status(status: u16) -> Self {
        Self::With(status, "", "done".into())
    }
}

pub(crate) struct Backend {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Backend {
    pub(crate) fn new() -> Self {
        Self::answering(|_, _| Reply::status(200))
    }

    /// `answer` also gets how many requests came before.
    pub(crate) fn answering(answer: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let backend =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, answer) = (Arc::clone(&backend.requests), Arc::new(answer));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, answer) = (Arc::clone(&requests), Arc::clone(&answer));
                std::thread::spawn(move || {
                    let Some(request) = read(&stream) else { return };
                    let before = {
                        let mut requests = requests.lock().unwrap();
                        requests.push(request.clone());
                        requests.len() - 1
                    };
                    if let Reply::With(status, headers, body) = answer(&request, before) {
                        let head = format!(
                            "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n",
                            body.len()
                        );
                        let _ = stream.write_all((head + &body).as_bytes());
                    }
                });
            }
        });
        backend
    }

    /// A backend that answers nobody before its gate is opened.
    pub(crate) fn held() -> (Self, Gate) {
        let gate = Gate::default();
        let waiting = gate.clone();
        let answer = move |_: &Request, _| {
            waiting.wait();
            Reply::status(200)
        };
        (Self::answering(answer), gate)
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn targets(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.target).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut stream = BufReader::new(stream);
    let lines: Vec<_> =
        stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = lines.first()?.split(' ').map(String::from);
    let pairs = lines[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    Some(Request {
        method: words.next()?,
        target: words.next()?,
        headers,
        body: String::from_utf8(body).unwrap(),
    })
}

#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub(crate) fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    pub(crate) fn wait(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |is_open| !*is_open));
    }
}
