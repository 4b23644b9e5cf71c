//! The NameNodes behind a host's name, and the choice of the active one.
//!
//! The library can fail over by itself, but it asks a standby before every read, and waits for a
//! silent NameNode forever. So each NameNode gets a client of its own.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hdfs_native::{Client, ClientBuilder};

use super::failure::{Failure, step};
use crate::base::error::{Error, Result, catch_panic, error};
use crate::storage::connection::Connection;
use crate::storage::runtime::runtime;

const DEFAULT_PORT: u16 = 8020;
/// While a failover is under way, all NameNodes are on standby. They are asked again for this long.
const ELECTION_TIME: Duration = Duration::from_secs(5);
const ELECTION_PAUSE: Duration = Duration::from_secs(1);
/// A folder that holds no files. The library would otherwise read Hadoop's, without their variables.
const NO_CONFIGURATION_FOLDER: &str = "/dev/null";

pub struct NameNodes {
    /// What messages call them.
    pub description: String,
    clients: Vec<Client>,
    /// The index of the one that answered last.
    active: Mutex<Option<usize>>,
}

/// Whether a call may be made again when it is not known whether it took effect.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    Freely,
    OnlyIfRefused,
}

pub fn invalid(message: impl std::fmt::Display) -> Error {
    error!("INVALID_HADOOP_CONFIGURATION", "{message}")
}

/// A client for `host`, for which the settings name only one NameNode.
fn client(host: &str, settings: BTreeMap<String, String>) -> Result<Client> {
    let builder = ClientBuilder::new()
        .with_url(format!("hdfs://{host}"))
        .with_config_dir(NO_CONFIGURATION_FOLDER)
        .with_config(settings)
        .with_io_runtime(runtime()?.handle().clone());
    let failed = |cause: &str| invalid(format_args!("HDFS cannot be reached at {host}: {cause}."));
    let built = catch_panic(|| Ok(builder.build())).map_err(|_| failed("the user is unknown"))?;
    built.map_err(|cause| failed(&cause.to_string()))
}

fn with_port(address: &str) -> String {
    let after_brackets = address.rsplit(']').next().unwrap_or_default();
    if after_brackets.contains(':') {
        address.to_owned()
    } else {
        format!("{address}:{DEFAULT_PORT}")
    }
}

pub fn without_default_port(host: &str) -> &str {
    let suffix = format!(":{DEFAULT_PORT}");
    host.strip_suffix(&suffix).unwrap_or(host)
}

impl NameNodes {
    /// `host` is a name service, or a NameNode with or without its port. It sends no request.
    pub fn new(host: &str, connection: &Connection) -> Result<NameNodes> {
        let mut settings = connection.all_settings();
        // Observers are not read from, so that a write is always seen.
        settings.retain(|name, _| !name.starts_with("dfs.client.failover.proxy.provider"));

        // As in Hadoop, a name service may be written with the default port.
        let service = without_default_port(host);
        let list_name = format!("dfs.ha.namenodes.{service}");
        let Some(names) = connection.setting(&list_name) else {
            let address = connection.setting(&format!("dfs.namenode.rpc-address.{service}"));
            let address = with_port(address.unwrap_or(host));
            return Ok(NameNodes {
                clients: vec![client(&address, settings)?],
                description: address,
                active: Mutex::new(Some(0)),
            });
        };

        let mut clients = Vec::new();
        let mut addresses = Vec::new();
        for name in names
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
        {
            let address_name = format!("dfs.namenode.rpc-address.{service}.{name}");
            let address = connection
                .setting(&address_name)
                .map(with_port)
                .ok_or_else(|| {
                    invalid(format_args!(
                        "{list_name} has {name}, but {address_name} is not set."
                    ))
                })?;
            let mut settings = settings.clone();
            settings.insert(list_name.clone(), name.to_owned());
            settings.insert(address_name, address.clone());
            clients.push(client(service, settings)?);
            addresses.push(address);
        }
        if clients.is_empty() {
            return Err(invalid(format_args!("{list_name} names no NameNode.")));
        }
        Ok(NameNodes {
            description: format!("of {service} ({})", addresses.join(", ")),
            clients,
            active: Mutex::new(None),
        })
    }

    fn active(&self) -> MutexGuard<'_, Option<usize>> {
        self.active.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The client of the NameNode that answered last.
    pub fn last_active(&self) -> Client {
        self.clients[self.active().unwrap_or(0)].clone()
    }

    /// Asks all NameNodes at once, and takes the first that serves.
    async fn first_to_serve(&self) -> Result<usize, Failure> {
        let mut probes = FuturesUnordered::new();
        for (index, client) in self.clients.iter().enumerate() {
            probes.push(async move { (index, step(client.get_file_info("/")).await) });
        }
        let mut most_telling = None;
        while let Some((index, answer)) = probes.next().await {
            match answer {
                Ok(_) | Err(Failure::Denied(_)) => return Ok(index),
                Err(_) if most_telling == Some(Failure::Standby) => {}
                Err(failure) => most_telling = Some(failure),
            }
        }
        Err(most_telling.unwrap_or(Failure::Standby))
    }

    async fn elect(&self) -> Result<usize, Failure> {
        let deadline = Instant::now() + ELECTION_TIME;
        loop {
            match self.first_to_serve().await {
                Err(Failure::Standby) if Instant::now() < deadline => {
                    tokio::time::sleep(ELECTION_PAUSE).await;
                }
                elected => {
                    *self.active() = elected.as_ref().ok().copied();
                    return elected;
                }
            }
        }
    }

    /// Makes a call to the active NameNode, and once more if another has taken over.
    pub async fn call<T, Answer>(
        &self,
        repeat: Repeat,
        call: impl Fn(Client) -> Answer,
    ) -> Result<T, Failure>
    where
        Answer: Future<Output = Result<T, Failure>>,
    {
        let known = *self.active();
        let first = match known {
            Some(index) => index,
            None => self.elect().await?,
        };
        let failure = match call(self.clients[first].clone()).await {
            Err(failure) if self.clients.len() > 1 => failure,
            answer => return answer,
        };
        match failure {
            Failure::Standby | Failure::Unreachable(_) => {}
            Failure::Lost(_) if repeat == Repeat::Freely => {}
            Failure::Lost(_) => {
                *self.active() = None;
                return Err(failure);
            }
            _ => return Err(failure),
        }
        let second = self.elect().await?;
        call(self.clients[second].clone()).await
    }
}
