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
}
