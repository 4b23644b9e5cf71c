//! A worker: the service of `datafusion-distributed` and costql's own calls, behind one check
//! of the caller.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use futures::{future, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use serde::{Deserialize, Serialize};
use tonic::body::Body;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Code, Status};
use tower::ServiceExt;

use super::access::{
    CONNECTION_WINDOW, ChannelSource, Connections, Credentials, MAX_HEADER_BYTES, STREAM_WINDOW,
    Security, VERSION_HEADER, read_pem, version,
};
use super::job::{Job, JobId, Jobs};
use super::network_runtime;
use super::stage::StageCodec;
use crate::base::context::StatementContext;
use crate::base::error::{Error, Result, bail, error, root_cause_text};
use crate::base::progress::Progress;
use crate::base::settings::Settings;
use crate::base::threads::on_deep_stack;
use crate::base::{memory, wire};
use crate::engine::KeyShare;
use crate::tables::Sources;

/// The start of the paths of costql's own calls. All others are the library's.
const COSTQL_PATH_PREFIX: &str = "/costql/";
pub const HEALTH_PATH: &str = "/costql/health";
pub const JOB_PATH: &str = "/costql/job";
pub const MEASUREMENTS_PATH: &str = "/costql/figures";
/// Waits for a job's share of the keys of a run-time filter.
pub const KEY_SHARE_PATH: &str = "/costql/share";
/// Gives a job all the keys of a run-time filter.
pub const KEYS_PATH: &str = "/costql/keys";

/// How long a worker waits for a silent shell or peer. The shell notices a silent worker sooner.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// The share of the memory limit for shuffled rows that wait for their readers. More go to disk.
const MEMORY_SHARE_OF_SHUFFLES: f64 = 0.25;

pub struct WorkerOptions {
    /// `host:port`, or a port.
    pub address: String,
    /// The files of the worker's TLS certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The file of the certificates that other workers' must be signed by.
    pub authority: Option<PathBuf>,
    /// Whether traffic that leaves the machine must be encrypted.
    pub needs_tls: bool,
    pub settings: Settings,
}

/// What a worker says of itself.
#[derive(Serialize, Deserialize)]
pub struct Health {
    pub version: String,
    pub threads: usize,
    pub memory_limit: u64,
    pub memory_used: u64,
    pub running_statements: usize,
    /// The jobs that it has taken on since it started.
    pub total_jobs: usize,
    pub uptime: Duration,
}

/// The state of a running worker.
struct WorkerService {
    credentials: Credentials,
    settings: Settings,
    sources: Sources,
    jobs: Jobs,
    total_jobs: AtomicUsize,
    started: Instant,
}

/// Serves until the process is stopped. `announce` gets the address once calls are taken.
pub fn serve(options: WorkerOptions, announce: impl FnOnce(SocketAddr)) -> Result<()> {
    let credentials = Credentials::from_environment()?;
    let socket = options.socket_address()?;
    let server = options.http_server()?;
    let runtime = network_runtime()?;
    let _entered = runtime.enter();

    let jobs = Jobs::default();
    let library = options.library_worker(credentials.clone(), jobs.clone())?;
    let library = library.into_worker_server();
    let sources = Sources::default();
    sources.configure(&options.settings);
    let service = Arc::new(WorkerService {
        credentials,
        settings: options.settings,
        sources,
        jobs,
        total_jobs: AtomicUsize::new(0),
        started: Instant::now(),
    });
    let router = tower::service_fn(move |request: Request<Body>| {
        let library = library.clone();
        let call_library = move |request| library.oneshot(request);
        service.clone().respond(request, call_library)
    });

    let cannot_listen =
        |cause: String| error!("CANNOT_START_WORKER", "Cannot listen on {socket}: {cause}.");
    let incoming = TcpIncoming::bind(socket).map_err(|cause| cannot_listen(cause.to_string()))?;
    let address = incoming.local_addr();
    announce(address.map_err(|cause| cannot_listen(cause.to_string()))?);
    let serving = server.serve_with_incoming(router, incoming.with_nodelay(Some(true)));
    runtime
        .block_on(serving)
        .map_err(|cause| cannot_listen(root_cause_text(&cause)))
}

/// The path of a call that is about one job.
pub fn path_for_job(path: &str, job: JobId) -> String {
    format!("{path}?{}-{}", job.statement, job.task)
}

/// The reverse of [`path_for_job`].
fn job_of(request: &Request<Body>) -> Result<JobId> {
    let parse = || {
        let (statement, task) = request.uri().query()?.split_once('-')?;
        Some(JobId {
            statement: statement.parse().ok()?,
            task: task.parse().ok()?,
        })
    };
    parse().ok_or_else(|| Error::internal("A call names no job"))
}

async fn bytes_of(request: Request<Body>) -> Result<Bytes> {
    let body = request.into_body().collect().await;
    Ok(body.map_err(Error::internal)?.to_bytes())
}

fn packed_body(value: &impl Serialize) -> Result<Body> {
    Ok(Body::new(Full::new(Bytes::from(wire::pack(value)?))))
}

impl WorkerService {
    /// Checks the caller, then answers the call or passes it to the library.
    async fn respond<Answer>(
        self: Arc<Self>,
        request: Request<Body>,
        call_library: impl FnOnce(Request<Body>) -> Answer,
    ) -> Result<Response<Body>, Infallible>
    where
        Answer: Future<Output = Result<Response<Body>, Infallible>>,
    {
        let version = self.credentials.version.clone();
        let mut response = match self.credentials.admit(request.headers()) {
            // A caller without the token does not even learn the version.
            Err(refusal) if refusal.code() == Code::Unauthenticated => {
                return Ok(refusal.into_http());
            }
            Err(refusal) => refusal.into_http(),
            Ok(()) if request.uri().path().starts_with(COSTQL_PATH_PREFIX) => {
                match self.answer(request).await {
                    Ok(body) => Response::new(body),
                    Err(error) => Status::internal(wire::envelope::seal(&error)).into_http(),
                }
            }
            Ok(()) => call_library(request).await?,
        };
        response.headers_mut().insert(VERSION_HEADER, version);
        Ok(response)
    }

    async fn answer(self: Arc<Self>, request: Request<Body>) -> Result<Body> {
        match request.uri().path() {
            HEALTH_PATH => packed_body(&self.health()),
            MEASUREMENTS_PATH => {
                let job = self.jobs.get(job_of(&request)?)?;
                packed_body(&job.program.measurements())
            }
            KEY_SHARE_PATH => {
                let job = job_of(&request)?;
                let filter = wire::unpack(&bytes_of(request).await?)?;
                let relay = self.jobs.get(job)?.program.relay(filter)?;
                packed_body(&relay.own_share().await)
            }
            KEYS_PATH => {
                let job = job_of(&request)?;
                let (filter, keys): (_, KeyShare) = wire::unpack(&bytes_of(request).await?)?;
                let relay = self.jobs.get(job)?.program.relay(filter)?;
                let completing = tokio::task::spawn_blocking(move || relay.complete(&keys));
                completing.await.map_err(Error::internal)?;
                packed_body(&())
            }
            JOB_PATH => self.take_job(request).await,
            other => Err(Error::internal(format_args!(
                "A worker has no call {other}"
            ))),
        }
    }

    fn health(&self) -> Health {
        Health {
            version: version(),
            threads: self.settings.threads(),
            memory_limit: self.settings.memory_limit() as u64,
            memory_used: memory::resident(),
            running_statements: self.jobs.statement_count(),
            total_jobs: self.total_jobs.load(Ordering::Relaxed),
            uptime: self.started.elapsed(),
        }
    }

    /// Prepares a job, and answers with a body that never ends and holds the job's lease. The shell
    /// drops the call when the statement is over, or by going away.
    async fn take_job(self: Arc<Self>, request: Request<Body>) -> Result<Body> {
        let id = job_of(&request)?;
        let bytes = bytes_of(request).await?;
        let lease = self.jobs.lease(id);

        let service = self.clone();
        let interrupt = lease.interrupt.clone();
        let prepare = move || {
            // Nobody watches a worker's progress.
            let context = StatementContext {
                interrupt: interrupt.clone(),
                progress: Progress::default(),
            };
            context
                .run(|| Job::prepare(wire::unpack(&bytes)?, id.task, &service.sources, interrupt))
        };
        let preparing = tokio::task::spawn_blocking(|| on_deep_stack(prepare).flatten());
        lease.hold(preparing.await.map_err(Error::internal)??);
        self.total_jobs.fetch_add(1, Ordering::Relaxed);

        let endless = stream::once(async move {
            let _lease = lease;
            future::pending::<Result<_, Infallible>>().await
        });
        Ok(Body::new::<StreamBody<_>>(StreamBody::new(endless)))
    }
}

impl WorkerOptions {
    /// The address to listen on. One that other machines can reach needs TLS.
    fn socket_address(&self) -> Result<SocketAddr> {
        let address = match self.address.parse::<u16>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => self.address.clone(),
        };
        let socket = address
            .to_socket_addrs()
            .and_then(|mut found| found.next().ok_or(ErrorKind::NotFound.into()))
            .map_err(|cause| {
                error!(
                    "CANNOT_START_WORKER",
                    "{address} is not HOST:PORT or a port: {cause}."
                )
            })?;
        if self.needs_tls && self.identity.is_none() && !socket.ip().is_loopback() {
            bail!(
                "CLUSTER_TLS_REQUIRED",
                "Other machines can reach {socket}, and the token and the rows would cross the \
                 network in the clear. Give --tls-cert and --tls-key, or --no-tls."
            );
        }
        Ok(socket)
    }

    fn http_server(&self) -> Result<Server> {
        let server = Server::builder()
            .http2_keepalive_interval(Some(SILENCE_TIMEOUT / 4))
            .http2_keepalive_timeout(Some(SILENCE_TIMEOUT))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .http2_max_header_list_size(MAX_HEADER_BYTES)
            // A statement that ends early resets all its streams at once.
            .http2_max_pending_accept_reset_streams(Some(usize::MAX));
        let Some((certificate, key)) = &self.identity else {
            return Ok(server);
        };
        let identity = Identity::from_pem(read_pem(certificate)?, read_pem(key)?);
        let config = ServerTlsConfig::new().identity(identity);
        server.tls_config(config).map_err(|cause| {
            error!(
                "CLUSTER_TLS_FAILED",
                "{} and {} are not a certificate and its key in PEM: {}.",
                certificate.display(),
                key.display(),
                root_cause_text(&cause)
            )
        })
    }

    /// The library's part of the worker, which runs stages and reads those of other workers.
    fn library_worker(&self, credentials: Credentials, jobs: Jobs) -> Result<Worker> {
        // Without an authority, the workers are taken to share one certificate.
        let certificate = self.identity.as_ref().map(|(certificate, _)| certificate);
        let authority = match self.authority.as_ref().or(certificate) {
            Some(path) => Some(read_pem(path)?),
            None => None,
        };
        let security = Security {
            credentials,
            authority,
            needs_tls: self.needs_tls,
        };
        let connections = Connections::new(security, SILENCE_TIMEOUT);

        let build_session = move |task: WorkerQueryContext| {
            let state = task
                .builder
                .with_distributed_user_codec(StageCodec(jobs.clone()))
                .with_distributed_channel_resolver(ChannelSource(connections.clone()))
                .build();
            future::ok(state)
        };
        let environment = RuntimeEnvBuilder::new()
            .with_memory_limit(
                self.settings.memory_limit() as usize,
                MEMORY_SHARE_OF_SHUFFLES,
            )
            .build_arc()?;
        Ok(Worker::from_session_builder(build_session).with_runtime_env(environment))
    }
}
