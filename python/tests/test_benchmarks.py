"""The benchmarks' download script, against a local server that has the repositories' layout."""

import functools
import http.server
import json
import os
import subprocess
import sys
import threading

from conftest import ROOT

LAFAND = "masakhane-io/lafand-mt/HEAD/data"


def repositories():
    files = {
        "openlanguagedata/seed/4584967/seed/eng_Latn": "seed\n",
        "openlanguagedata/seed/4584967/seed/dzo_Tibt": "ས\n",
    }
    for split in ("train", "dev"):
        pair = {"translation": {"en": f"{split}\nking", "zul": f"{split} inkosi"}}
        files[f"{LAFAND}/json_files/en-zul/{split}.json"] = json.dumps(pair) + "\n"
        files |= {
            f"{LAFAND}/text_files/en-twi/{split}.{side}": f"{split} {side}\r\n" for side in ("en", "twi")
        }
    for code, script in (("eng", "Latn"), ("zul", "Latn"), ("twi", "Latn"), ("dzo", "Tibt")):
        files[f"Helsinki-NLP/OPUS-MT-testsets/HEAD/testsets/flores200_dataset/devtest/{code}.devtest"] = (
            f"{code}\n"
        )
        for number, split in ((10, "train"), (9, "dev"), (11, "test")):
            table = f'index_id\tcategory\ttext\n{number}\ttravel\t"a ""{split}"""\n'
            files[f"dadelani/sib-200/HEAD/data/annotated/{code}_{script}/{split}.tsv"] = table
            intent = json.dumps({"text": split, "intent": "alarm"})
            files[f"masakhane-io/masakhane-nlu/HEAD/InjongoIntent/{code}/{split}.jsonl"] = intent
        files[f"masakhane-io/masakhane-ner/HEAD/MasakhaNER2.0/data/{code}/test.txt"] = "Accra B-LOC\n\nno O\n"
    return files


def test_the_tasks_are_downloaded(tmp_path):
    for name, text in repositories().items():
        (tmp_path / "served" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "served" / name).write_bytes(text.encode())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [sys.executable, ROOT / "benches/fetch_tasks.py", "zu", "tw", "dz"]
        environment = {**os.environ, "KINTOK_DATA": str(tmp_path), "no_proxy": "127.0.0.1"}
        subprocess.run(
            [*command, "--server", f"http://127.0.0.1:{server.server_port}"], env=environment, check=True
        )
        server.shutdown()

    def read(name):
        return (tmp_path / "tasks" / name).read_text(encoding="utf-8")

    assert (read("zu/pairs.en"), read("zu/pairs.zu")) == (
        "train king\ndev king\n",
        "train inkosi\ndev inkosi\n",
    )
    assert (read("tw/pairs.tw"), read("dz/pairs.dz")) == ("train twi\ndev twi\n", "ས\n")
    assert [json.loads(line)["text"] for line in read("dz/topics.jsonl").splitlines()] == [
        'a "dev"',
        'a "train"',
        'a "test"',
    ]
    assert [json.loads(read(f"{name}/intents.jsonl"))["text"] for name in ("en", "zu")] == ["train", "test"]
    assert (
        read("zu/names.conll") == "Accra B-LOC\n\nno O\n" and not (tmp_path / "tasks/dz/names.conll").exists()
    )
