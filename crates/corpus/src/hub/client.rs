//! Downloading a repository's files into the cache, and listing them.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result, fail};
use kintok_base::files;
use kintok_base::output::{self, OutputFile};
use kintok_base::progress::Progress;
use serde::Deserialize;

use super::Repo;
use super::http::{ATTEMPTS, Fetched, Response, endpoint, fetch, header};

const MAX_PAGES: usize = 10_000;

fn no_answer(repo: &Repo, error: &ureq::Error) -> Error {
    let (name, hub) = (&repo.name, endpoint());
    Error::Hub(format!("cannot reach {hub} for {name} ({error}); check the network, or name a local path"))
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
        (Some("RevisionNotFound"), _) => {
            format!("{name} has no revision {}; check what follows the @", repo.revision)
        }
        (_, 401 | 403 | 404) => format!(
            "{name} is no local path, and the Hub did not give it (HTTP {status}); \
             check the name, or set HF_TOKEN if it is private or gated"
        ),
        _ => format!("the Hub answered HTTP {status} for {name}; try again later"),
    })
}

/// The error for a cached commit that the Hub no longer has. Moving to a newer commit unasked could change a
/// model that the user has built an index with.
fn lost_commit(repo: &Repo) -> Error {
    let snapshot = repo.folder().join("snapshots").join(pinned(repo));
    Error::Hub(format!(
        "the Hub no longer lists the cached commit of {}; name the folder {} to use what is cached, \
         or delete {} to get the newest",
        repo.name,
        snapshot.display(),
        repo.reference().display()
    ))
}

/// The cached commit, so that all files belong together, or else the branch.
fn pinned(repo: &Repo) -> String {
    repo.commit().unwrap_or_else(|| repo.revision.replace('/', "%2F"))
}

fn file_url(repo: &Repo, revision: &str, file: &str) -> String {
    let kind = if repo.is_dataset { "datasets/" } else { "" };
    format!("{}/{kind}{}/resolve/{revision}/{}", endpoint(), repo.name, file.replace(' ', "%20"))
}

pub fn download(repo: &Repo, file: &str, progress: &Progress) -> Result<Option<PathBuf>> {
    let url = file_url(repo, &pinned(repo), file);
    let Fetched { response, commit, etag } =
        fetch(url.clone(), 0).map_err(|error| no_answer(repo, &error))?;
    let commit = repo.commit().or(commit);
    match (response.status().as_u16(), header(&response, "x-error-code")) {
        (404, Some("EntryNotFound")) => {
            if let Some(commit) = commit {
                // The marker only saves a request next time, so a read-only cache is not an error.
                let _ = output::write(&repo.folder().join(".no_exist").join(commit).join(file), "");
            }
            return Ok(None);
        }
        // A 404 without a commit comes from a mirror or proxy, which may have the file later, so it is not
        // cached.
        (404, None) => return Ok(None),
        (200, _) => {}
        _ => return Err(refusal(repo, &response)),
    }
    let commit = commit.unwrap_or_else(|| repo.revision.replace('/', "-"));
    let blob = repo.folder().join("blobs").join(etag.unwrap_or_else(|| files::hash(&url)));
    save_body(response, &url, &blob, &format!("{}/{file}", repo.name), progress)?;
    let path = repo.folder().join("snapshots").join(&commit).join(file);
    publish(&blob, &path).map_err(Error::io(&path))?;
    output::write(&repo.reference(), commit)?;
    Ok(Some(path))
}

/// Resumes a download after `done` bytes, if the file has not changed.
fn resume(url: &str, done: u64, etag: Option<&str>) -> Option<impl Read + use<>> {
    let response = fetch(url.to_owned(), done).ok()?.response;
    if !response.status().is_success() || header(&response, "etag") != etag {
        return None;
    }
    // A server without range support sends the whole file again.
    let repeated = if response.status() == 206 { 0 } else { done };
    let mut body = response.into_body().into_reader();
    let skipped = io::copy(&mut body.by_ref().take(repeated), &mut io::sink()).ok()?;
    (skipped == repeated).then_some(body)
}

fn save_body(response: Response, url: &str, path: &Path, name: &str, progress: &Progress) -> Result<()> {
    let step = progress.step(format!("downloading {name}"), "bytes", response.body().content_length());
    let etag = header(&response, "etag").map(String::from);
    let mut body: Box<dyn Read> = Box::new(response.into_body().into_reader());
    let (mut file, mut buffer) = (OutputFile::create(path)?, vec![0; 1 << 18]);
    let (mut done, mut fruitless_attempts) = (0, 0);
    loop {
        // The client reports a stall, or a body shorter than its stated length, as an error.
        match body.read(&mut buffer) {
            Ok(0) => return file.commit(),
            Ok(read) => {
                file.write(&buffer[..read])?;
                step.advance(read as u64)?;
                (done, fruitless_attempts) = (done + read as u64, 0);
            }
            Err(error) => {
                let rest = (fruitless_attempts..ATTEMPTS).find_map(|_| resume(url, done, etag.as_deref()));
                let Some(rest) = rest else {
                    fail!(Hub, "the download of {name} was cut short ({error}); run the command again");
                };
                body = Box::new(rest);
                fruitless_attempts += 1;
            }
        }
    }
}

/// Links a blob into a snapshot, under its file name. The name may exist already, as a symbolic link to this very blob,
/// so it is never opened for writing and only replaced by a rename.
fn publish(blob: &Path, path: &Path) -> io::Result<()> {
    let folder = path.parent().expect("a snapshot has a folder");
    std::fs::create_dir_all(folder)?;
    // `huggingface_hub` may keep a blob as a relative link, which would lead nowhere from another folder.
    let (blob, staging) = (std::fs::canonicalize(blob)?, tempfile::tempdir_in(folder)?);
    let staged = staging.path().join("file");
    std::fs::hard_link(&blob, &staged).or_else(|_| std::fs::copy(&blob, &staged).map(drop))?;
    std::fs::rename(staged, path)
}

fn next_page(response: &Response) -> Option<String> {
    let link = header(response, "link")?.split(',').find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('<')?.1.split_once('>')?.0.to_owned())
}

/// Whether a path from the server is safe to use inside the cache, with no way to escape it.
fn stays_inside(path: &str) -> bool {
    path.split(['/', '\\']).all(|part| !matches!(part, "" | ".."))
}

pub fn list(repo: &Repo) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Entry {
        path: String,
        #[serde(rename = "type")]
        kind: Option<String>,
    }
    let kind = if repo.is_dataset { "datasets" } else { "models" };
    let mut url = format!("{}/api/{kind}/{}/tree/{}?recursive=true", endpoint(), repo.name, pinned(repo));
    let mut paths = Vec::new();
    for _ in 0..MAX_PAGES {
        let response = fetch(url, 0).map_err(|error| no_answer(repo, &error))?.response;
        if response.status() == 404 && repo.reference().exists() {
            if !repo.is_dataset {
                return Err(lost_commit(repo));
            }
            // The Hub rewrites the branch of Parquet files, and the cached commit is then gone.
            std::fs::remove_file(repo.reference()).map_err(Error::io(repo.reference()))?;
            return list(repo);
        }
        if !response.status().is_success() {
            return Err(refusal(repo, &response));
        }
        let next = next_page(&response);
        let page: Vec<Entry> = serde_json::from_reader(BufReader::new(response.into_body().into_reader()))
            .map_err(|error| {
                Error::Hub(format!("the Hub's list of {} is unreadable ({error}); try again", repo.name))
            })?;
        let files = page.into_iter().filter(|entry| entry.kind.as_deref() != Some("directory"));
        paths.extend(files.map(|entry| entry.path).filter(|path| stays_inside(path)));
        match next {
            Some(next) => url = next,
            None => return Ok(paths),
        }
    }
    fail!(Hub, "the Hub's list of {} does not end; check HF_ENDPOINT", repo.name)
}
