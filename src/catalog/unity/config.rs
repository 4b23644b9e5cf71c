//! Which servers the settings and the environment name.
//!
//! Settings come one by one, so a fault in them is kept, and reported when the catalog is used.

use std::collections::BTreeMap;

use url::Url;

use crate::base::error::{Error, Result, error};
use crate::base::network::is_loopback;
use crate::base::settings::Settings;
use crate::base::types::same_name;
use crate::catalog::DEFAULT_CATALOG;

const CATALOG_PREFIX: &str = "spark.sql.catalog.";
/// The connector's class, whose package has changed between its releases.
const CONNECTOR_CLASS: &str = ".UCSingleCatalog";
const HOST_VARIABLE: &str = "DATABRICKS_HOST";
const TOKEN_VARIABLE: &str = "DATABRICKS_TOKEN";

/// A server with its token. It has no `Debug`, so that the token cannot be printed.
#[derive(Clone, PartialEq)]
pub struct Server {
    url: Result<Url>,
    token: Option<String>,
    /// The setting or the variable that gives the token.
    pub token_source: String,
}

/// A catalog that the settings of Spark's connector name.
#[derive(Clone, PartialEq)]
pub struct NamedCatalog {
    pub name: String,
    /// What the server calls it.
    pub remote_name: String,
    pub server: Server,
}

pub fn invalid_configuration(message: String) -> Error {
    Error::new("INVALID_CATALOG_CONFIGURATION", message)
}

impl Server {
    fn new(url: Result<Url>, token: Option<&str>, token_source: String) -> Server {
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        Server {
            url: url.and_then(|url| match token {
                Some(token) => check_token(url, token, &token_source),
                None => Ok(url),
            }),
            token: token.map(str::to_owned),
            token_source,
        }
    }

    /// The workspace that Databricks' variables name, if they do.
    pub fn of_environment() -> Option<Server> {
        let variable = |name| std::env::var(name).ok().filter(|text| !text.is_empty());
        let mut host = variable(HOST_VARIABLE)?;
        let token = variable(TOKEN_VARIABLE)?;
        if !host.contains("://") {
            host = format!("https://{host}");
        }
        let url = parse_url(&host, HOST_VARIABLE);
        Some(Server::new(url, Some(&token), TOKEN_VARIABLE.to_owned()))
    }

    /// The URL, or why no request may be sent.
    pub fn url(&self) -> Result<&Url> {
        self.url.as_ref().map_err(Error::clone)
    }

    /// The URL without a last slash. It is empty if no request may be sent.
    pub fn address(&self) -> &str {
        let url = self.url.as_ref().map_or("", Url::as_str);
        url.trim_end_matches('/')
    }

    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }
}

/// The text may hold a secret, and so no error repeats it.
fn parse_url(text: &str, source: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        let has_user = !url.username().is_empty() || url.password().is_some();
        matches!(url.scheme(), "http" | "https") && !has_user
    };
    let mut url = Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        invalid_configuration(format!(
            "{source} must be a URL such as https://host, without a user or a password."
        ))
    })?;

    // A URL that was copied from a browser has a query, and one from a client has the API's path.
    url.set_query(None);
    url.set_fragment(None);
    let path = url.path().trim_end_matches('/');
    let path = path.trim_end_matches(super::api::ROOT).to_owned();
    url.set_path(&path);
    Ok(url)
}

fn check_token(url: Url, token: &str, source: &str) -> Result<Url> {
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(invalid_configuration(format!(
            "{source} has a character that no token has."
        )));
    }
    if url.scheme() != "https" && !is_loopback(&url) {
        return Err(invalid_configuration(format!(
            "The token in {source} would go to {url} in the clear. Use https."
        )));
    }
    Ok(url)
}

/// A catalog's options by their names in lower case. Its class is under the empty name.
type CatalogOptions<'a> = BTreeMap<String, &'a str>;

pub fn named_catalogs(settings: &Settings) -> Vec<NamedCatalog> {
    let mut by_name: BTreeMap<&str, CatalogOptions> = BTreeMap::new();
    for (key, _) in settings.assigned() {
        if let Some(rest) = key.strip_prefix(CATALOG_PREFIX)
            && let Some(value) = settings.unredacted(key)
        {
            let (name, option) = rest.split_once('.').unwrap_or((rest, ""));
            let options = by_name.entry(name).or_default();
            options.insert(option.to_lowercase(), value.trim());
        }
    }
    let all = by_name.into_iter();
    all.filter_map(|(name, options)| named_catalog(name, &options))
        .collect()
}

fn named_catalog(name: &str, options: &CatalogOptions) -> Option<NamedCatalog> {
    let class = options.get("");
    let has_uri = options.contains_key("uri");
    // Scripts give `spark_catalog` the class of Delta or of this connector, only to extend it.
    let is_named = if same_name(name, DEFAULT_CATALOG) {
        has_uri && class.is_none_or(|class| class.ends_with(CONNECTOR_CLASS))
    } else {
        has_uri || class.is_some()
    };
    if !is_named || name.is_empty() {
        return None;
    }

    let key = format!("{CATALOG_PREFIX}{name}");
    let token_option = match options.contains_key("auth.token") {
        true => "auth.token",
        false => "token",
    };
    let token = options.get(token_option).copied();
    let token_source = format!("{key}.{token_option}");
    Some(NamedCatalog {
        name: name.to_lowercase(),
        remote_name: options.get("warehouse").unwrap_or(&name).to_string(),
        server: Server::new(server_url(&key, options), token, token_source),
    })
}

fn server_url(key: &str, options: &CatalogOptions) -> Result<Url> {
    if let Some(class) = options.get("")
        && !class.ends_with(CONNECTOR_CLASS)
    {
        return Err(error!(
            "UNSUPPORTED_FEATURE.CATALOG",
            "{key} is {class}. Of Spark's catalog plugins costql has only Unity Catalog's, and \
             not those of Iceberg, JDBC or others."
        ));
    }
    let is_static = |kind: &&str| kind.eq_ignore_ascii_case("static");
    if !options.contains_key("token") && !options.get("auth.type").is_none_or(is_static) {
        return Err(Error::unsupported(format_args!(
            "OAuth, or any {key}.auth.type but static. Give a token in {key}.token"
        )));
    }
    if options.contains_key("token") && options.contains_key("auth.token") {
        return Err(invalid_configuration(format!(
            "Both {key}.token and {key}.auth.token are set. RESET one of them."
        )));
    }
    let source = format!("{key}.uri");
    match options.get("uri") {
        Some(uri) => parse_url(uri, &source),
        None => Err(invalid_configuration(format!(
            "Set {source} to the URL of the Unity Catalog server."
        ))),
    }
}
