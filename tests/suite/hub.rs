//! Against a local server that follows the Hub's documented interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use kintok::aligners::{Family, write_tiny_model};

use crate::support::*;

const LISTING: &str = "/api/datasets/own/pairs/tree/refs%2Fconvert%2Fparquet";

/// The status, more headers and the body.
fn answer(
    path: &str,
    is_first_try: bool,
    has_token: bool,
    model: &std::path::Path,
) -> (u16, String, Vec<u8>) {
    let name = path.rsplit('/').next().unwrap();
    let commit = "X-Repo-Commit: abc123\r\n".to_owned();
    // Once a commit is cached, the files are listed at that.
    let path = &path.replace("/tree/abc123", "/tree/refs%2Fconvert%2Fparquet");
    match path {
        _ if path.starts_with(LISTING) && is_first_try => (503, "Retry-After: 0\r\n".into(), vec![]),
        _ if path.starts_with(LISTING) && path.ends_with("page=2") => (
            200,
            String::new(),
            br#"[{"path": "en-fr/train/0001.parquet"}, {"path": "de-en/train/0000.parquet"}]"#.into(),
        ),
        _ if path.starts_with(LISTING) => (
            200,
            format!("Link: <ENDPOINT{LISTING}?page=2>; rel=\"next\"\r\n"),
            br#"[{"path": "en-fr"}, {"path": "en-fr/train/0000.parquet"}]"#.into(),
        ),
        _ if path.starts_with("/datasets/own/pairs/resolve/") => {
            (302, format!("{commit}Location: /store/{name}\r\n"), vec![])
        }
        // The format is told by content, so any will do here. Real Parquet is tested from Python.
        _ if path.starts_with("/store/") => (
            200,
            String::new(),
            format!("{{\"translation\": {{\"en\": \"part {name}\", \"fr\": \"un mot\"}}}}").into(),
        ),
        _ if path.starts_with("/api/models/own/") => {
            (404, "X-Error-Code: RevisionNotFound\r\n".into(), vec![])
        }
        _ if path.starts_with("/own/gated") && !has_token => {
            (401, "X-Error-Code: GatedRepo\r\n".into(), vec![])
        }
        _ if path.starts_with("/own/") => std::fs::read(model.join(name))
            .map_or((404, format!("{commit}X-Error-Code: EntryNotFound\r\n"), vec![]), |bytes| {
                (200, commit, bytes)
            }),
        _ => (401, "X-Error-Code: RepoNotFound\r\n".into(), vec![]),
    }
}

fn serve(model: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let address = endpoint.clone();
    std::thread::spawn(move || {
        let mut seen = std::collections::HashSet::new();
        for mut stream in listener.incoming().flatten().take(200) {
            let request: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = request[0].split(' ').nth(1).unwrap();
            let (status, headers, body) = answer(
                path,
                seen.insert(path.to_owned()),
                request.concat().contains("Bearer secret"),
                &model,
            );
            let length =
                body.len() + usize::from(path.starts_with("/own/cut") && path.ends_with("safetensors"));
            let head = format!(
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{}\r\n",
                headers.replace("ENDPOINT", &address)
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    endpoint
}

#[test]
fn datasets_and_models_download_and_failures_say_why() {
    let scratch = Scratch::new();
    write_tiny_model(scratch.path("tiny"), Family::Bert).unwrap();
    let endpoint = serve(scratch.path("tiny"));
    let run = |line: &str, variables: &[(&str, &str)]| {
        let mut command = scratch.command(line);
        ["HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE"].iter().for_each(|name| _ = command.env_remove(name));
        finish(
            command
                .env("HF_ENDPOINT", &endpoint)
                .env("HF_HOME", scratch.path("hf"))
                .envs(variables.iter().copied()),
        )
    };
    let ran = run("pairs hf://datasets/own/pairs:en,fr --subset en-fr", &[]);
    assert_eq!(
        ran.out, "[\"part 0000.parquet\", \"un mot\"]\n[\"part 0001.parquet\", \"un mot\"]\n",
        "{}",
        ran.err
    );
    assert_has(run("pairs hf://datasets/own/pairs", &[]).err, &["--subset", "de-en, en-fr"]);
    assert_has(run("pairs hf://datasets/own/pairs/en-fr/test", &[]).err, &["no split test", "train"]);
    assert_has(run("pairs hf://datasets/own/none", &[]).err, &["own/none", "check the name"]);

    let align =
        |model: &str| format!("align --pairs sample.tsv --limit 1 --backend candle --aligner own/{model}");
    assert_has(run(&align("gated"), &[]).err, &["gated", "HF_TOKEN"]);
    assert_has(run(&align("cut"), &[]).err, &["model.safetensors", "cut short"]);
    assert_has(run(&align("other"), &[("HF_HUB_OFFLINE", "1")]).err, &["HF_HUB_OFFLINE"]);
    assert_eq!(run(&align("gated"), &[("HF_TOKEN", "secret")]).code, Some(0));
    // From now on the cache serves it, although the server would refuse.
    assert_eq!(run(&align("gated"), &[]).code, Some(0));
    assert!(scratch.path("hf/hub/models--own--gated/snapshots/abc123/config.json").exists());
    assert_has(
        run("adapt own/gated --pairs sample.tsv --out adapted", &[("HF_TOKEN", "secret")]).err,
        &["no longer lists the cached commit", "abc123"],
    );
}

/// A server that answers each request's text with `respond`'s bytes. An answer that ends in `...` then stalls.
fn scripted(mut respond: impl FnMut(&str) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stalled = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let answer = respond(&Vec::from_iter(lines).join("\n").to_lowercase());
            let _ = stream.write_all(answer.strip_suffix(b"...").unwrap_or(&answer));
            stalled.extend(answer.ends_with(b"...").then_some(stream));
        }
    });
    endpoint
}

fn reply(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// The Hub's answer for a file of the tokenizer in `folder`.
fn from_folder(folder: &std::path::Path, request: &str) -> Vec<u8> {
    match std::fs::read(folder.join(request.split(' ').nth(1).unwrap().rsplit('/').next().unwrap())) {
        Ok(bytes) => reply(200, "X-Repo-Commit: c1\r\n", &bytes),
        Err(_) => reply(404, "X-Repo-Commit: c1\r\nX-Error-Code: EntryNotFound\r\n", b""),
    }
}

fn run_at(scratch: &Scratch, endpoint: &str, line: &str, variables: &[(&str, &str)]) -> Ran {
    let mut command = scratch.command(line);
    for name in ["HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE"] {
        command.env_remove(name);
    }
    finish(
        command
            .env("HF_ENDPOINT", endpoint)
            .env("HOME", scratch.path(""))
            .env("HF_HOME", "~/hf")
            .envs(variables.iter().copied()),
    )
}

#[test]
fn only_the_hubs_own_not_found_is_remembered() {
    let scratch = Scratch::trained();
    let (folder, expected) = (scratch.path("tok"), scratch.ok("encode tok ~roi"));
    let mut failures = [(503, "Retry-After: 0\r\n"); 4]
        .into_iter()
        .chain([(404, ""), (429, "RateLimit: \"api\";r=0;t=1\r\n")]);
    let endpoint =
        scripted(move |request| match request.contains("groups.json").then(|| failures.next()).flatten() {
            Some((status, headers)) => reply(status, headers, b""),
            None => from_folder(&folder, request),
        });
    let run = || run_at(&scratch, &endpoint, "encode own/tok ~roi", &[]);
    assert_has(run().err, &["error", "HTTP 503"]);
    assert_ne!(run().out, expected);
    assert_eq!(run().out, expected);
    assert!(scratch.path("hf/hub/models--own--tok/.no_exist/c1/chat_template.jinja").exists());
}

#[test]
fn a_stalled_download_goes_on_where_it_stopped() {
    let scratch = Scratch::trained();
    let (folder, whole) = (scratch.path("tok"), scratch.read("tok/tokenizer.json").into_bytes());
    let endpoint = scripted(move |request| match request {
        _ if !request.contains("bearer secret") => reply(401, "", b""),
        _ if request.contains("range: bytes=100-") => reply(206, "", &whole[100..]),
        _ if request.contains("/tokenizer.json") => {
            let answer = from_folder(&folder, request);
            [&answer[..answer.len() - whole.len() + 100], b"..."].concat()
        }
        _ => from_folder(&folder, request),
    });
    scratch.write("token", "secret\n");
    let ran = run_at(
        &scratch,
        &endpoint,
        "encode own/tok ~roi",
        &[("HF_HUB_DOWNLOAD_TIMEOUT", "1"), ("HF_TOKEN_PATH", "~/token")],
    );
    assert_eq!(ran.out, scratch.ok("encode tok ~roi"), "{}", ran.err);
}

#[test]
fn a_dataset_stays_at_one_commit_and_is_read_offline() {
    let (scratch, mut listings) = (Scratch::new(), 0);
    let endpoint = scripted(move |request| {
        if !request.contains("/tree/") {
            return reply(200, "X-Repo-Commit: c1\r\n", br#"{"text": "a b", "en": "a b", "fr": "c d"}"#);
        }
        // The branch moves on after the first look at it.
        listings += 1;
        let name = if listings == 1 || request.contains("/tree/c1") { "old" } else { "new" };
        reply(200, "", format!(r#"[{{"path": "{name}/train/0000.parquet"}}]"#).as_bytes())
    });
    for offline in ["0", "0", "1"] {
        let ran = run_at(
            &scratch,
            &endpoint,
            "pairs hf://datasets/own/set/old:en,fr",
            &[("HF_HUB_OFFLINE", offline)],
        );
        assert_eq!(ran.out, "[\"a b\", \"c d\"]\n", "{}", ran.err);
    }
    assert_has(
        run_at(&scratch, &endpoint, "train --text hf://datasets/own/set --out t", &[]).err,
        &["column text: 1 documents"],
    );
}

#[test]
fn a_socks_proxy_is_not_bypassed() {
    let (scratch, proxy) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("socks5://{}", proxy.local_addr().unwrap());
    let (sender, greetings) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in proxy.incoming().flatten() {
            let mut version = [0];
            let _ = std::io::Read::read_exact(&mut stream, &mut version).map(|()| sender.send(version));
        }
    });
    let variables = [("ALL_PROXY", address.as_str()), ("NO_PROXY", ""), ("no_proxy", "")];
    let ran = run_at(&scratch, &scripted(|_| reply(401, "", b"")), "encode own/tok a", &variables);
    assert_eq!(greetings.try_recv(), Ok([5]), "{}", ran.err);
}

#[test]
fn a_model_is_named_at_a_revision_and_pythons_variables_hold() {
    let scratch = Scratch::trained();
    let folder = scratch.path("tok");
    let endpoint = scripted(move |request| {
        let is_asked_well = request.contains("bearer secret")
            && ["/resolve/v2/", "/resolve/c1/"].iter().any(|path| request.contains(path));
        if is_asked_well { from_folder(&folder, request) } else { reply(401, "", b"") }
    });
    let run = |name| {
        run_at(&scratch, &endpoint, "encode own/tok@v2 ~roi", &[("HF_TOKEN", "secret\n"), (name, "1")])
    };
    assert_has(run("TRANSFORMERS_OFFLINE").err, &["not in the cache"]);
    assert_has(run("HF_HUB_DISABLE_IMPLICIT_TOKEN").err, &["HTTP 401"]);
    assert_eq!(run("ANY_OTHER").out, scratch.ok("encode tok ~roi"));
}

#[test]
#[cfg(unix)]
fn a_blob_that_is_a_relative_link_serves_a_new_commit() {
    let scratch = Scratch::trained();
    let (folder, whole) = (scratch.path("tok"), scratch.read("tok/tokenizer.json"));
    scratch.write("hf/hub/blobs/shared", &whole);
    std::fs::create_dir_all(scratch.path("hf/hub/models--own--tok/blobs")).unwrap();
    std::os::unix::fs::symlink("../../blobs/shared", scratch.path("hf/hub/models--own--tok/blobs/e1"))
        .unwrap();
    let endpoint = scripted(move |request| {
        if request.contains("/tokenizer.json") {
            reply(200, "X-Repo-Commit: c1\r\nETag: \"e1\"\r\n", whole.as_bytes())
        } else {
            from_folder(&folder, request)
        }
    });
    assert_eq!(run_at(&scratch, &endpoint, "encode own/tok ~roi", &[]).out, scratch.ok("encode tok ~roi"));
}

#[test]
#[cfg(unix)]
fn a_snapshots_dangling_link_is_replaced_and_its_blob_stays_whole() {
    let scratch = Scratch::trained();
    let (folder, whole) = (scratch.path("tok"), scratch.read("tok/tokenizer.json"));
    scratch.write("hf/hub/models--own--tok/refs/main", "c1");
    let snapshot = scratch.path("hf/hub/models--own--tok/snapshots/c1");
    std::fs::create_dir_all(&snapshot).unwrap();
    std::os::unix::fs::symlink("../../blobs/e1", snapshot.join("tokenizer.json")).unwrap();
    let endpoint = scripted(move |request| match request.contains("/tokenizer.json") {
        true => reply(200, "X-Repo-Commit: c1\r\nETag: \"e1\"\r\n", whole.as_bytes()),
        false => from_folder(&folder, request),
    });
    assert_eq!(run_at(&scratch, &endpoint, "encode own/tok ~roi", &[]).out, scratch.ok("encode tok ~roi"));
    assert_eq!(scratch.read("hf/hub/models--own--tok/blobs/e1"), scratch.read("tok/tokenizer.json"));
}

#[test]
fn a_snapshot_that_python_downloaded_loads_offline() {
    let scratch = Scratch::trained();
    scratch.write("hf/hub/models--own--tok/refs/main", "c1");
    scratch.write(
        "hf/hub/models--own--tok/trees/c1.json",
        r#"{"format_version": 1, "files": {"tokenizer.json": {}}}"#,
    );
    scratch.write("hf/hub/models--own--tok/snapshots/c1/tokenizer.json", scratch.read("tok/tokenizer.json"));
    let ran = run_at(
        &scratch,
        &scripted(|_| reply(500, "", b"")),
        "encode own/tok --ids ~roi",
        &[("HF_HUB_OFFLINE", "1")],
    );
    assert_eq!(ran.out, scratch.ok("encode tok --ids ~roi"), "{}", ran.err);
}
