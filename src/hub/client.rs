//! The Hub's HTTP interface.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use ureq::tls::{RootCerts, TlsConfig};

use super::{Repo, home, is_plain_name, variable};
use crate::error::fail;
use crate::files::{self, AtomicFile};
use crate::{Error, Progress, Result};

const ATTEMPTS: u32 = 4;
const MAX_REDIRECTS: usize = 10;
const MAX_PAGES: usize = 10_000;

type Response = ureq::http::Response<ureq::Body>;

fn endpoint() -> String {
    variable("HF_ENDPOINT").map_or("https://huggingface.co".into(), |url| url.trim_end_matches('/').into())
}

fn token() -> Option<String> {
    variable("HF_TOKEN").or_else(|| Some(files::read_text(&home().join("token")).ok()?.trim().to_owned()))
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// One request, tried again while the server is busy.
fn get(repo: &Repo, url: &str) -> Result<Response> {
    let agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(20)))
        .user_agent(concat!("kintok/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .build()
        .new_agent();
    let mut attempt = 1;
    loop {
        let mut request = agent.get(url);
        // The token goes to the Hub alone, never to a host that it redirects to.
        if let Some(token) = token().filter(|_| url.starts_with(&(endpoint() + "/"))) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let response = request.call().map_err(|error| {
            let (name, hub) = (&repo.name, endpoint());
            Error::Hub(format!(
                "cannot reach {hub} for {name} ({error}); check the network, or name a local path"
            ))
        })?;
        if attempt == ATTEMPTS || !matches!(response.status().as_u16(), 429 | 500 | 502..=504) {
            return Ok(response);
        }
        let asked = header(&response, "retry-after").and_then(|seconds| seconds.parse::<u64>().ok());
        std::thread::sleep(
            asked.map_or(Duration::from_millis(250 << attempt), |seconds| {
                Duration::from_secs(seconds.min(60))
            }),
        );
        attempt += 1;
    }
}

/// A response after redirects, with what the Hub said about the file on the way.
struct Fetched {
    response: Response,
    commit: Option<String>,
    etag: Option<String>,
}

fn fetch(repo: &Repo, mut url: String) -> Result<Fetched> {
    let (mut commit, mut etag) = (None, None);
    for _ in 0..MAX_REDIRECTS {
        let response = get(repo, &url)?;
        let name_in = |name| {
            let value = header(&response, name)?.trim_start_matches("W/").trim_matches('"');
            is_plain_name(value).then(|| value.to_owned())
        };
        commit = commit.or_else(|| name_in("x-repo-commit"));
        etag = etag.or_else(|| name_in("x-linked-etag"));
        match header(&response, "location").filter(|_| response.status().is_redirection()) {
            Some(path) if path.starts_with('/') => {
                url = url.split('/').take(3).collect::<Vec<_>>().join("/") + path
            }
            Some(location) => url = location.to_owned(),
            None => return Ok(Fetched { etag: etag.or_else(|| name_in("etag")), commit, response }),
        }
    }
    fail!(Hub, "{}: too many redirects; check HF_ENDPOINT", repo.name)
}

fn refusal(repo: &Repo, response: &Response) -> Error {
    let (name, status) = (&repo.name, response.status().as_u16());
    Error::Hub(match (header(response, "x-error-code"), status) {
        (Some("GatedRepo"), _) => {
            format!("{name} is gated; accept its terms on its Hub page and set HF_TOKEN")
        }
        (Some("RevisionNotFound"), _) if repo.is_dataset => {
            format!("the Hub has no Parquet files of {name}; download its files and name those")
        }
        (_, 401 | 403 | 404) => format!(
            "{name} is no local path, and the Hub did not give it (HTTP {status}); \
             check the name, or set HF_TOKEN if it is private or gated"
        ),
        _ => format!("the Hub answered HTTP {status} for {name}; try again later"),
    })
}

pub fn download(repo: &Repo, file: &str, progress: &Progress) -> Result<Option<PathBuf>> {
    let revision = repo.commit().unwrap_or_else(|| repo.revision().replace('/', "%2F"));
    let kind = if repo.is_dataset { "datasets/" } else { "" };
    let url = format!("{}/{kind}{}/resolve/{revision}/{}", endpoint(), repo.name, file.replace(' ', "%20"));
    let mut attempt = 1;
    loop {
        let Fetched { response, commit, etag } = fetch(repo, url.clone())?;
        let lacks_file = response.status() == 404
            && matches!(header(&response, "x-error-code"), None | Some("EntryNotFound"));
        if lacks_file {
            if let Some(commit) = repo.commit().or(commit) {
                // Only saves asking again, so a read-only cache is no fault.
                let _ = files::write_atomic(&repo.folder().join(".no_exist").join(commit).join(file), "");
            }
            return Ok(None);
        }
        if !response.status().is_success() {
            return Err(refusal(repo, &response));
        }
        let commit = repo.commit().or(commit).unwrap_or_else(|| "main".into());
        let blob = repo.folder().join("blobs").join(etag.unwrap_or_else(|| files::hash(&url)));
        match save_body(response, &blob, &format!("{}/{file}", repo.name), progress) {
            Err(Error::Hub(_)) if attempt < ATTEMPTS => attempt += 1,
            saved => {
                saved?;
                let path = repo.folder().join("snapshots").join(&commit).join(file);
                publish(&blob, &path).map_err(Error::io(&path))?;
                files::write_atomic(&repo.reference(), commit)?;
                return Ok(Some(path));
            }
        }
    }
}

fn save_body(response: Response, path: &Path, name: &str, progress: &Progress) -> Result<()> {
    let step = progress.step(format!("downloading {name}"), "bytes", response.body().content_length());
    let mut body = response.into_body().into_reader();
    let mut file = AtomicFile::create(path)?;
    let mut buffer = vec![0; 1 << 18];
    loop {
        // The client reports a body shorter than its stated length as an error.
        match body.read(&mut buffer) {
            Ok(0) => return file.commit(),
            Ok(read) => file.write(&buffer[..read]).and_then(|()| step.advance(read as u64))?,
            Err(error) => fail!(Hub, "the download of {name} was cut short ({error}); run the command again"),
        }
    }
}

/// Gives a blob its name in a snapshot.
fn publish(blob: &Path, path: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().expect("a snapshot has a folder"))?;
    std::fs::hard_link(blob, path).or_else(|_| std::fs::rename(blob, path))
}

pub fn list(repo: &Repo) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Entry {
        path: String,
    }
    let revision = repo.revision().replace('/', "%2F");
    let mut url = format!("{}/api/datasets/{}/tree/{revision}?recursive=true", endpoint(), repo.name);
    let mut paths = Vec::new();
    for _ in 0..MAX_PAGES {
        let response = fetch(repo, url)?.response;
        if !response.status().is_success() {
            return Err(refusal(repo, &response));
        }
        let next = header(&response, "link").and_then(|links| {
            let link = links.split(',').find(|link| link.contains("rel=\"next\""))?;
            Some(link.split_once('<')?.1.split_once('>')?.0.to_owned())
        });
        let page: Vec<Entry> = serde_json::from_reader(std::io::BufReader::new(
            response.into_body().into_reader(),
        ))
        .map_err(|error| {
            Error::Hub(format!("the Hub's list of {} is unreadable ({error}); try again", repo.name))
        })?;
        // A path becomes a place in the cache, so it must not lead out of it.
        let stays_inside = |path: &String| path.split(['/', '\\']).all(|part| !matches!(part, "" | ".."));
        paths.extend(page.into_iter().map(|entry| entry.path).filter(stays_inside));
        match next {
            Some(next) => url = next,
            None => return Ok(paths),
        }
    }
    fail!(Hub, "the Hub's list of {} does not end; check HF_ENDPOINT", repo.name)
}
