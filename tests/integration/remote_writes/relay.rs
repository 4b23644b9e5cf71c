//! A proxy in front of the S3 server, which passes bodies on too.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use super::place::s3_server;

/// Returns the URL of a proxy that refuses a request if `is_refused` says so of its first line.
pub fn start(is_refused: impl Fn(&str) -> bool + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let is_refused = Arc::new(is_refused);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let is_refused = is_refused.clone();
            std::thread::spawn(move || pass_on(client, &*is_refused));
        }
    });
    url
}

fn pass_on(mut client: TcpStream, is_refused: &dyn Fn(&str) -> bool) -> std::io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let mut head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    // Google's client sends a token even if it has none, which the server would refuse.
    head.retain(|line| !line.starts_with("authorization: Bearer"));
    let length_in = |line: &String| line.strip_prefix("content-length: ")?.parse().ok();
    let mut body = vec![0; head.iter().find_map(length_in).unwrap_or(0)];
    reader.read_exact(&mut body)?;

    if head.first().is_none_or(|line| is_refused(line)) {
        let refusal = "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
        return client.write_all(refusal.as_bytes());
    }
    let mut server = TcpStream::connect(s3_server().replace("http://", ""))?;
    write!(server, "{}\r\nConnection: close\r\n\r\n", head.join("\r\n"))?;
    server.write_all(&body)?;
    std::io::copy(&mut server, &mut client).map(drop)
}
