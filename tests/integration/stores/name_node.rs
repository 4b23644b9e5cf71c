//! Stand-ins for a NameNode: one that refuses every call, and a relay in front of the real one.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use crate::servers::hdfs;

/// Serves on loopback, and returns `host:port`.
pub fn serve(handle: impl Fn(TcpStream) + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let handle = Arc::new(handle);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || handle(client));
        }
    });
    address
}

pub fn silent() -> String {
    serve(|mut client| _ = std::io::copy(&mut client, &mut std::io::sink()))
}

/// A message of Hadoop's RPC, with the length before it.
fn read_frame(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).ok()?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..]).ok()?;
    Some(frame)
}

/// Answers every call with a Java exception of this class.
pub fn throwing(class: &'static str) -> String {
    serve(move |mut client| {
        _ = client.read_exact(&mut [0; 7]);
        let _context = read_frame(&mut client);
        for call in 0..128 {
            if read_frame(&mut client).is_none() {
                return;
            }
            // The fields are the call's number, the status ERROR and the class.
            let fields = [
                &[0x08, call, 0x10, 1, 0x22, class.len() as u8],
                class.as_bytes(),
            ]
            .concat();
            let length = (fields.len() as u32 + 1).to_be_bytes();
            _ = client.write_all(&[&length[..], &[fields.len() as u8], &fields].concat());
        }
    })
}

/// Passes calls on to the real NameNode while `admit` lets them, and its answers through `edit`.
pub fn relay(
    admit: impl Fn(&str) -> bool + Send + Sync + 'static,
    edit: impl Fn(Vec<u8>) -> Vec<u8> + Send + Sync + 'static,
) -> String {
    serve(move |mut client| {
        let mut server = TcpStream::connect(hdfs().replace("hdfs://", "")).unwrap();
        let mut greeting = [0; 7];
        _ = client.read_exact(&mut greeting);
        _ = server.write_all(&greeting);
        let mut answers = server.try_clone().unwrap();
        let mut back = client.try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while let Some(answer) = read_frame(&mut answers) {
                    _ = back.write_all(&edit(answer));
                }
            });
            while let Some(call) = read_frame(&mut client)
                && admit(&String::from_utf8_lossy(&call))
            {
                _ = server.write_all(&call);
            }
            _ = server.shutdown(Shutdown::Both);
        });
    })
}

/// An answer in which every DataNode has another port. Ports that the system picks take three bytes.
pub fn with_data_node_port(answer: &[u8], port: u16) -> Vec<u8> {
    let after_uuid = regex::bytes::Regex::new(r"(?s-u)(\x1a\x24[0-9a-f-]{36}\x20)...").unwrap();
    let varint = [
        port as u8 | 0x80,
        (port >> 7) as u8 | 0x80,
        (port >> 14) as u8,
    ];
    let replace = |found: &regex::bytes::Captures| [&found[1], &varint[..]].concat();
    after_uuid.replace_all(answer, replace).into_owned()
}
