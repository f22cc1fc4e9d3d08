//! HTTP requests to the Hub: the endpoint, the token, redirects and retries.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use kintok_base::files;
use ureq::tls::{RootCerts, TlsConfig};

use super::{home, is_plain_name, is_set, path_variable, variable};

pub const ATTEMPTS: u32 = 4;
const MAX_REDIRECTS: usize = 10;
const LONGEST_WAIT_SECONDS: u64 = 300;
const DEFAULT_TIMEOUT_SECONDS: u64 = 30;

pub type Response = ureq::http::Response<ureq::Body>;

pub fn endpoint() -> String {
    variable("HF_ENDPOINT").map_or("https://huggingface.co".into(), |url| url.trim_end_matches('/').into())
}

fn token() -> Option<String> {
    if is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    let file = path_variable("HF_TOKEN_PATH").unwrap_or_else(|| home().join("token"));
    variable("HF_TOKEN").or_else(|| Some(files::read_text(&file).ok()?.trim().to_owned()))
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds a minute sooner than aws-lc")]
fn agent() -> ureq::Agent {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    let patience = Some(Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)));
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(patience)
        // The timeout is per read, so a large file may take any time as long as data keeps arriving.
        .timeout_per_read(patience)
        .user_agent(concat!("kintok/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
        .build()
        .new_agent()
}

/// Whether no connection came about at all, as on a machine without a network.
pub fn is_unreachable(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(cause) => !matches!(
            cause.kind(),
            ErrorKind::UnexpectedEof
                | ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe
        ),
        ureq::Error::Timeout(stage) => matches!(stage, ureq::Timeout::Resolve | ureq::Timeout::Connect),
        other => matches!(
            other,
            ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::ConnectProxyFailed(_)
        ),
    }
}

/// The wait that `Retry-After: 5` or `RateLimit: "api";r=0;t=5` asks for.
fn asked_wait(response: &Response) -> Option<Duration> {
    let until_reset =
        || header(response, "ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    let seconds = header(response, "retry-after")
        .or_else(|| if response.status() == 429 { until_reset() } else { None })?;
    Some(Duration::from_secs(seconds.parse::<u64>().ok()?.min(LONGEST_WAIT_SECONDS)))
}

/// Requests the bytes from `start` on, retrying while the server is busy or drops the connection.
fn get(url: &str, start: u64) -> Result<Response, ureq::Error> {
    let mut attempt = 1;
    loop {
        let mut request = agent().get(url);
        // The token goes to the Hub alone, never to a host that it redirects to.
        if let Some(token) = token().filter(|_| url.starts_with(&(endpoint() + "/"))) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if start > 0 {
            request = request.header("Range", format!("bytes={start}-"));
        }
        let outcome = request.call();
        let may_pass = match &outcome {
            Ok(response) => response.status() == 429 || response.status().is_server_error(),
            Err(error) => !is_unreachable(error),
        };
        if !may_pass || attempt == ATTEMPTS {
            return outcome;
        }
        let asked = outcome.as_ref().ok().and_then(asked_wait);
        std::thread::sleep(asked.unwrap_or(Duration::from_millis(250 << attempt)));
        attempt += 1;
    }
}

/// A response after redirects, with the commit and ETag that the Hub sent on the way.
pub struct Fetched {
    pub response: Response,
    pub commit: Option<String>,
    pub etag: Option<String>,
}

/// A header's value, if it is safe as the name of a file.
fn name_in(response: &Response, name: &str) -> Option<String> {
    let value = header(response, name)?.trim_start_matches("W/").trim_matches('"');
    is_plain_name(value).then(|| value.to_owned())
}

pub fn fetch(mut url: String, start: u64) -> Result<Fetched, ureq::Error> {
    let (mut commit, mut etag) = (None, None);
    for _ in 0..MAX_REDIRECTS {
        let response = get(&url, start)?;
        commit = commit.or_else(|| name_in(&response, "x-repo-commit"));
        etag = etag.or_else(|| name_in(&response, "x-linked-etag"));
        let location = if response.status().is_redirection() { header(&response, "location") } else { None };
        match location {
            Some(path) if path.starts_with('/') => {
                url = url.split('/').take(3).collect::<Vec<_>>().join("/") + path
            }
            Some(location) => url = location.to_owned(),
            None => {
                return Ok(Fetched { etag: etag.or_else(|| name_in(&response, "etag")), commit, response });
            }
        }
    }
    Err(ureq::Error::TooManyRedirects)
}
