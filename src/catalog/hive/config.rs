//! Finds the metastore that the settings name. Nothing in the environment can name one.

use std::time::Duration;

use url::Url;

use super::thrift::Server;
use crate::base::error::{Error, Result, bail, error};
use crate::base::settings::{HIVE_SITE, Settings, user_name};
use crate::storage::hadoop::SiteProperties;

const DEFAULT_PORT: u16 = 9083;

/// A setting by its name in Hive 2, and then by any that Hive 3 added.
type Names = &'static [&'static str];

const URIS: Names = &["hive.metastore.uris", "metastore.thrift.uris"];
const IS_FRAMED: Names = &[
    "hive.metastore.thrift.framed.transport.enabled",
    "metastore.thrift.framed.transport.enabled",
];
const TIMEOUT: Names = &[
    "hive.metastore.client.socket.timeout",
    "metastore.client.socket.timeout",
];
const USES_SASL: Names = &["hive.metastore.sasl.enabled", "metastore.sasl.enabled"];

/// The settings that must keep their usual values, each with what any other value asks for.
const FIXED: &[(Names, &str, &str)] = &[
    (
        &["hive.metastore.use.SSL", "metastore.use.SSL"],
        "false",
        "TLS to a metastore",
    ),
    (
        &[
            "hive.metastore.thrift.compact.protocol.enabled",
            "metastore.thrift.compact.protocol.enabled",
        ],
        "false",
        "Thrift's compact protocol",
    ),
    (
        &[
            "hive.metastore.client.transport.mode",
            "metastore.client.transport.mode",
        ],
        "binary",
        "HTTP to a metastore",
    ),
    (
        &[
            "hive.metastore.client.auth.mode",
            "metastore.client.auth.mode",
        ],
        "NOSASL",
        "logging in to a metastore",
    ),
    (
        &[
            "hive.metastore.service.discovery.mode",
            "metastore.service.discovery.mode",
        ],
        "",
        "finding a metastore through ZooKeeper",
    ),
    (
        &[
            "hive.metastore.catalog.default",
            "metastore.catalog.default",
        ],
        "hive",
        "a metastore's other catalogs than `hive`",
    ),
];

/// The first of a setting's names that has a value, with that value.
fn lookup(settings: &Settings, names: Names) -> Option<(&'static str, &str)> {
    let (name, value) = settings.hive_option(names)?;
    Some((name, value.trim()))
}

fn is_on(settings: &Settings, names: Names) -> Result<bool> {
    match lookup(settings, names) {
        None => Ok(false),
        Some((name, value)) => value.to_lowercase().parse().map_err(|_| {
            error!(
                "INVALID_CONF_VALUE.TYPE_MISMATCH",
                "{name} takes true or false, not '{value}'."
            )
        }),
    }
}

/// Reads the `hive-site.xml` that the settings name, if they name one that has not been read.
pub fn read_hive_site(settings: &mut Settings) -> Result<()> {
    settings.load_hive_site(|path| {
        let mut properties = SiteProperties::read(path)?.all();
        properties.retain(|_, value| !value.is_empty());
        Ok(properties)
    })
}

pub fn server(settings: &Settings) -> Result<Option<Server>> {
    let given = lookup(settings, URIS).map(|(_, uris)| uris);
    let uris = given
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
        .filter(|uri| !uri.is_empty());
    let mut uris = uris.peekable();
    if uris.peek().is_none() {
        let site = settings.text(HIVE_SITE);
        if site.is_empty() || given.is_some() {
            return Ok(None);
        }
        bail!(
            "UNSUPPORTED_FEATURE.EMBEDDED_METASTORE",
            "{site} has no hive.metastore.uris. costql speaks to a metastore's Thrift server, and \
             not over JDBC to its database. Start one with `hive --service metastore`, and give its \
             URI."
        );
    }

    if is_on(settings, USES_SASL)? {
        bail!(
            "UNSUPPORTED_FEATURE.KERBEROS",
            "costql does not support Kerberos (SASL) for a metastore, which \
             hive.metastore.sasl.enabled asks for."
        );
    }
    for (names, usual, what) in FIXED {
        if let Some((name, value)) = lookup(settings, names)
            && !value.eq_ignore_ascii_case(usual)
        {
            return Err(Error::unsupported(format_args!(
                "{what}, which {name} asks for"
            )));
        }
    }

    let user = std::env::var("HADOOP_USER_NAME").ok();
    let user = user.filter(|name| !name.is_empty());
    // HDFS is told the name of the account too. `USER` may be another's, or unset as under cron.
    let user = user.or_else(|| whoami::fallible::username().ok());
    let timeout = lookup(settings, TIMEOUT).map(|(name, value)| parse_timeout(name, value));
    Ok(Some(Server {
        addresses: uris.map(parse_address).collect::<Result<_>>()?,
        is_framed: is_on(settings, IS_FRAMED)?,
        timeout: timeout.transpose()?,
        user: user.unwrap_or_else(user_name),
    }))
}

/// The `host:port` of a URI.
fn parse_address(uri: &str) -> Result<String> {
    if let Ok(url) = Url::parse(uri)
        && url.scheme() == "thrift"
        && url.username().is_empty()
        && url.password().is_none()
        && matches!(url.path(), "" | "/")
        && let Some(host) = url.host_str()
    {
        let port = url.port().unwrap_or(DEFAULT_PORT);
        return Ok(format!("{}:{port}", host.to_lowercase()));
    }
    // The value is not repeated, since it may be a JDBC URL with a password.
    bail!(
        "INVALID_CONF_VALUE.TYPE_MISMATCH",
        "hive.metastore.uris takes thrift://host:port, or several of those with commas between."
    )
}

/// Reads a time such as `600`, `600s` or `10m`. As in Hive, 0 means no limit.
fn parse_timeout(name: &str, value: &str) -> Result<Duration> {
    let invalid = || {
        error!(
            "INVALID_CONF_VALUE.TYPE_MISMATCH",
            "{name} takes a time such as 30s, 500ms or 10m, not '{value}'."
        )
    };
    let digits = value.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = match value[digits.len()..].to_lowercase().as_str() {
        "ms" | "msec" | "msecs" => Duration::from_millis(1),
        "" | "s" | "sec" | "secs" | "second" | "seconds" => Duration::from_secs(1),
        "m" | "min" | "mins" | "minute" | "minutes" => Duration::from_secs(60),
        "h" | "hour" | "hours" => Duration::from_secs(60 * 60),
        "d" | "day" | "days" => Duration::from_secs(24 * 60 * 60),
        _ => return Err(invalid()),
    };
    match digits.trim().parse::<u32>().map_err(|_| invalid())? {
        0 => Ok(Duration::MAX),
        count => Ok(unit * count),
    }
}
