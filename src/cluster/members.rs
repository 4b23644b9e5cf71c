//! A session's workers: which of them are up, and the settings under which they work together.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use itertools::Itertools;
use url::Url;

use super::access::{Connections, Credentials, Security, address_of, read_pem, worker_lost};
use super::block_on_network;
use super::server::{HEALTH_PATH, Health};
use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::base::interrupt::Interrupt;
use crate::base::settings::{self, Settings};

/// A worker that kept a statement waiting is not asked again for this long.
const RETRY_DELAY: Duration = Duration::from_secs(60);

/// What a session knows of its workers between statements.
#[derive(Default)]
pub struct Cluster {
    membership: RefCell<Option<Membership>>,
    notices: RefCell<Vec<String>>,
}

/// The workers that the settings name.
struct Membership {
    /// The values of the settings that it was made from. It is made anew when one changes.
    settings_used: Vec<String>,
    connections: Arc<Connections>,
    urls: Vec<Url>,
    /// The workers that did not answer in time.
    silent: HashMap<Url, Silence>,
    /// Whether the workers have been asked once, and none refused the shell.
    is_access_verified: bool,
}

struct Silence {
    since: Instant,
    error: Error,
}

/// The workers that are up for a statement.
#[derive(Clone)]
pub struct WorkerSet {
    urls: Vec<Url>,
    pub(super) connections: Arc<Connections>,
    /// The session's settings, with these workers and the threads and memory that each has.
    pub settings: Settings,
}

/// The outcome of asking one worker how it is.
pub struct HealthCheck {
    pub address: String,
    pub health: Result<Health>,
    pub latency: Duration,
}

impl WorkerSet {
    pub fn addresses(&self) -> Vec<String> {
        self.urls.iter().map(address_of).collect()
    }

    /// The number of tasks in a stage that runs on all workers. The library would run a stage of
    /// one task inside the stage above it, so a lone worker gets two.
    pub fn tasks(&self) -> usize {
        self.urls.len().max(2)
    }

    /// The position of the worker that runs `task`.
    pub(super) fn worker_for(&self, task: usize) -> usize {
        task % self.urls.len()
    }

    pub(super) fn url_for(&self, task: usize) -> &Url {
        &self.urls[self.worker_for(task)]
    }
}

impl Cluster {
    pub fn take_notices(&self) -> Vec<String> {
        self.notices.take()
    }

    /// Says that the workers are passed over, since they could not read a table.
    pub fn note_vended_credentials(&self, table: &str) {
        self.notices.borrow_mut().push(format!(
            "The statement runs in the shell, since the temporary credentials of {table} are never \
             sent to workers."
        ));
    }

    /// Asks every worker how it is, even one that was silent a moment ago.
    pub fn check_all(
        &self,
        settings: &Settings,
        interrupt: &Interrupt,
    ) -> Result<Vec<HealthCheck>> {
        self.with_membership(settings, |membership| {
            membership.silent.clear();
            membership.check_health(interrupt)
        })
    }

    /// Makes sure, once, that the workers would not refuse the shell. It is for work that stays in
    /// the shell, so that a wrong token shows at the first query rather than at the first large
    /// one.
    pub fn verify_access(&self, settings: &Settings, interrupt: &Interrupt) -> Result<()> {
        if self.with_membership(settings, |membership| Ok(membership.is_access_verified))? {
            return Ok(());
        }
        match self.available_workers(settings, interrupt) {
            Ok(_) => Ok(()),
            Err(error) if error.is(ErrorClass::NoWorkers) => {
                self.notices.borrow_mut().push(error.message().to_owned());
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// The workers that are up. One that is down gets a notice, and one that refuses the shell is
    /// an error.
    pub fn available_workers(
        &self,
        settings: &Settings,
        interrupt: &Interrupt,
    ) -> Result<WorkerSet> {
        self.with_membership(settings, |membership| {
            let checks = membership.check_health(interrupt)?;
            let mut urls = Vec::new();
            let mut healths = Vec::new();
            let mut losses = Vec::new();
            for (check, url) in checks.into_iter().zip(&membership.urls) {
                match check.health {
                    Ok(health) => {
                        urls.push(url.clone());
                        healths.push(health);
                    }
                    Err(error) if error.is(ErrorClass::WorkerLost) => losses.push(error),
                    Err(error) => return Err(error),
                }
            }
            membership.is_access_verified = true;

            if urls.is_empty() {
                bail!(
                    ErrorClass::NoWorkers,
                    "No worker is up. {} If they run, set {} exactly when they speak TLS. To do \
                     without, RESET {}.",
                    losses.iter().map(Error::message).join(" "),
                    settings::TLS_CA.name,
                    settings::WORKERS.name
                );
            }
            for loss in losses {
                let notice = format!("{} The others do its work.", loss.message());
                self.notices.borrow_mut().push(notice);
            }
            Ok(WorkerSet {
                settings: settings_for_workers(settings, &urls, &healths)?,
                urls,
                connections: membership.connections.clone(),
            })
        })
    }

    fn with_membership<T>(
        &self,
        settings: &Settings,
        work: impl FnOnce(&mut Membership) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.membership.borrow_mut();
        let membership = match slot.take() {
            Some(known) if known.settings_used == Membership::settings_used(settings) => known,
            _ => Membership::new(settings)?,
        };
        work(slot.insert(membership))
    }
}

/// Every task is planned alike, so unless the user has said how many threads and how much memory to
/// use, the plan has those of the smallest worker.
fn settings_for_workers(session: &Settings, urls: &[Url], healths: &[Health]) -> Result<Settings> {
    let mut settings = session.for_workers();
    settings.set(
        settings::WORKERS.name,
        &urls.iter().map(address_of).join(","),
    )?;

    let threads = healths.iter().map(|health| health.threads as u64).min();
    let memory = healths.iter().map(|health| health.memory_limit).min();
    for (setting, least) in [
        (settings::THREADS, threads),
        (settings::MEMORY_LIMIT, memory),
    ] {
        if settings.number(setting) == 0.0 {
            settings.set(setting.name, &least.unwrap_or(0).to_string())?;
        }
    }
    Ok(settings)
}

impl Membership {
    fn settings_used(settings: &Settings) -> Vec<String> {
        let used = [
            settings::WORKERS,
            settings::TLS_CA,
            settings::TLS_REQUIRED,
            settings::CLUSTER_TIMEOUT,
        ];
        used.map(|setting| settings.text(setting).to_owned())
            .to_vec()
    }

    fn new(settings: &Settings) -> Result<Membership> {
        let security = Security {
            credentials: Credentials::from_environment()?,
            authority: match settings.text(settings::TLS_CA) {
                "" => None,
                path => Some(read_pem(path.as_ref())?),
            },
            needs_tls: settings.is_on(settings::TLS_REQUIRED),
        };
        let timeout = Duration::from_secs_f64(settings.number(settings::CLUSTER_TIMEOUT));
        let connections = Connections::new(security, timeout);

        let urls = settings
            .workers()
            .map(|address| connections.url_of(address));
        let urls: Vec<Url> = urls.try_collect()?;
        Ok(Membership {
            settings_used: Self::settings_used(settings),
            connections,
            urls: urls.into_iter().unique().collect(),
            silent: HashMap::new(),
            is_access_verified: false,
        })
    }

    /// Asks all workers at once. One that was silent a moment ago is not asked again yet.
    fn check_health(&mut self, interrupt: &Interrupt) -> Result<Vec<HealthCheck>> {
        self.silent
            .retain(|_, silence| silence.since.elapsed() < RETRY_DELAY);
        let check = |url: &Url| {
            let known_error = self.silent.get(url).map(|silence| silence.error.clone());
            check_worker(self.connections.clone(), url.clone(), known_error)
        };
        let checks = block_on_network(interrupt, join_all(self.urls.iter().map(check)))?;

        for (url, check) in self.urls.iter().zip(&checks) {
            let Err(error) = &check.health else {
                continue;
            };
            self.connections.disconnect(url);
            if check.latency >= self.connections.timeout {
                let silence = Silence {
                    since: Instant::now(),
                    error: error.clone(),
                };
                self.silent.insert(url.clone(), silence);
            }
        }
        Ok(checks)
    }
}

async fn check_worker(
    connections: Arc<Connections>,
    url: Url,
    known_error: Option<Error>,
) -> HealthCheck {
    let started = Instant::now();
    let health = match known_error {
        Some(error) => Err(error),
        None => ask_health(&connections, &url).await,
    };
    HealthCheck {
        address: address_of(&url),
        health,
        latency: started.elapsed(),
    }
}

async fn ask_health(connections: &Connections, url: &Url) -> Result<Health> {
    let timeout = connections.timeout;
    match tokio::time::timeout(timeout, connections.ask(url, HEALTH_PATH, Bytes::new())).await {
        Ok(answer) => answer,
        Err(_) => {
            let seconds = timeout.as_secs_f64();
            Err(worker_lost(
                url,
                format_args!("it was silent for {seconds} s"),
            ))
        }
    }
}
