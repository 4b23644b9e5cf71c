//! The shell's part in run-time filters whose keys are spread over several processes: it gathers
//! each process's share, and sends all of them to every process. See `engine/relay.rs`.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, TryStreamExt};
use url::Url;

use super::access::Connections;
use super::job::JobId;
use super::server::{KEY_SHARE_PATH, KEYS_PATH, path_for_job};
use crate::base::error::Result;
use crate::base::wire;
use crate::engine::{KeyShare, Relay};

/// Relays one filter among the shell, whose end is `relay`, and the `jobs` of its statement.
pub async fn relay_keys(
    relay: Arc<Relay>,
    connections: Arc<Connections>,
    jobs: Vec<(JobId, Url)>,
) -> Result<()> {
    // A join of one task may run in the shell or on a worker, so all are asked.
    let request = Bytes::from(wire::pack(&relay.id)?);
    let mut shares = FuturesUnordered::new();
    shares.push(relay.own_share().map(Ok).boxed());
    for (job, url) in &jobs {
        let path = path_for_job(KEY_SHARE_PATH, *job);
        let (connections, request) = (&connections, request.clone());
        shares.push(async move { connections.ask::<KeyShare>(url, &path, request).await }.boxed());
    }
    let mut all = KeyShare::default();
    for _ in 0..relay.share_count {
        let Some(share) = shares.try_next().await? else {
            return Ok(());
        };
        all.add(share);
    }
    drop(shares);

    let message = Bytes::from(wire::pack(&(relay.id, &all))?);
    let mut deliveries = Vec::new();
    for (job, url) in &jobs {
        let path = path_for_job(KEYS_PATH, *job);
        let (connections, message) = (&connections, message.clone());
        deliveries.push(async move { connections.ask::<()>(url, &path, message).await });
    }
    // Only a join of one task can have a scan in the shell.
    if relay.share_count == 1 {
        relay.complete(&all);
    }
    try_join_all(deliveries).await?;
    Ok(())
}
