//! Makes `-h` fit a screen, with an example and the common flags. `--help` lists every flag.

use clap::Command;

/// What `-h` shows for one command.
struct ShortHelp {
    /// The command's name, after that of its parent if it has one.
    command: &'static str,
    /// The ids of the flags that it lists, separated by spaces. Empty means all. Positional arguments always show.
    flags: &'static str,
    example: &'static str,
}

const SHORT_HELP: &[ShortHelp] = &[
    ShortHelp {
        command: "adapt",
        flags: "pairs documents out text dictionary glossary steps model keep_split languages",
        example: "kintok adapt sentence-transformers/all-MiniLM-L6-v2 --pairs corpus:en,zu --out minilm-zu",
    },
    ShortHelp {
        command: "suggest",
        flags: "text words sentences from language out",
        example: "kintok suggest minilm-zu --text faq.txt --words 300 --out sheet.csv",
    },
    ShortHelp {
        command: "eval model",
        flags: "pairs queries answers base worst limit",
        example: "kintok eval model minilm-zu --queries test.en.csv test.zu.csv --answers faq.txt",
    },
    ShortHelp {
        command: "train",
        flags: "pairs documents text out vocab_size algorithm tokenizer model dictionary max_group_size languages config",
        example: "kintok train --pairs corpus:en,fr --vocab-size 32000 --out tok",
    },
    ShortHelp { command: "inspect", flags: "", example: r#"kintok inspect tok --word " king""# },
    ShortHelp { command: "encode", flags: "", example: r#"kintok encode tok "The king is old.""# },
    ShortHelp { command: "decode", flags: "", example: "kintok decode tok 72 310 15" },
    ShortHelp {
        command: "pairs",
        flags: "documents lines unique min_score languages limit skip_bad format encoding",
        example: "kintok pairs crawl.tsv:en,yo --min-score 0.5 --unique > clean.jsonl",
    },
    ShortHelp {
        command: "align",
        flags: "pairs documents model words symmetrize dictionary save_aligner load_aligner project html min_score",
        example: "kintok align --pairs corpus:en,fr > links.txt",
    },
    ShortHelp {
        command: "lexicon",
        flags: "pairs documents model min_links min_confidence top examples dictionary",
        example: "kintok lexicon --pairs corpus:en,fr --top 3 > lexicon.tsv",
    },
    ShortHelp {
        command: "count",
        flags: "tokenizer pairs shard out model sample",
        example: "kintok count --tokenizer tok --pairs corpus:en,fr --shard 1/4 --out 1.json",
    },
    ShortHelp {
        command: "regroup",
        flags: "out counts max_group_size min_link_count min_dice dictionary always never",
        example: "kintok regroup tok --max-group-size 4",
    },
    ShortHelp {
        command: "extend",
        flags: "text add out keep old replace keep_split",
        example: "kintok extend FacebookAI/xlm-roberta-base --text news.yo --add 2000 --out wider",
    },
    ShortHelp {
        command: "export",
        flags: "",
        example: "kintok export minilm-zu --onnx model.onnx --precision int8",
    },
    ShortHelp {
        command: "pack",
        flags: "out layout weights balance shuffle validation switch lexicon seed",
        example: "kintok pack tok web.en.txt news.zu.txt --balance 0.5 --out data/train",
    },
    ShortHelp {
        command: "stats",
        flags: "text pairs html limit",
        example: "kintok stats tok openai-community/gpt2 --pairs test:en,zu",
    },
    ShortHelp {
        command: "explain",
        flags: "algorithm vocab_size encode html",
        example: r#"kintok explain "low lower lowest" --algorithm classic-bpe"#,
    },
    ShortHelp {
        command: "eval groups",
        flags: "dictionary pairs",
        example: "kintok eval groups tok --pairs test:en,zu",
    },
    ShortHelp {
        command: "eval alignment",
        flags: "gold pairs links model",
        example: "kintok eval alignment --gold gold.txt --links links.txt",
    },
    ShortHelp {
        command: "backends",
        flags: "check model backend plugin device",
        example: "kintok backends --check",
    },
    ShortHelp {
        command: "completions",
        flags: "",
        example: "kintok completions bash > ~/.local/share/bash-completion/completions/kintok",
    },
];

const OVERVIEW: &str = "Examples:
  kintok train --pairs corpus:en,fr --out tok
  kintok adapt sentence-transformers/all-MiniLM-L6-v2 --pairs corpus:en,zu --out minilm-zu";

/// Applies [`SHORT_HELP`] to every command of `program`.
pub fn with_short_help(program: Command) -> Command {
    shorten_subcommands(program, "").after_help(OVERVIEW)
}

fn shorten_subcommands(parent: Command, prefix: &str) -> Command {
    parent.mut_subcommands(|command| {
        let name = format!("{prefix}{}", command.get_name());
        let Some(help) = SHORT_HELP.iter().find(|help| help.command == name) else {
            return shorten_subcommands(command, &format!("{name} "));
        };
        let example = format!("Example:\n  {}", help.example);
        if help.flags.is_empty() {
            return command.after_help(example);
        }
        let command = command.mut_args(|flag| {
            let is_shown = flag.is_positional() || help.flags.split(' ').any(|id| flag.get_id() == id);
            flag.hide_short_help(!is_shown)
        });
        command.after_help(format!("{example}\n\n--help lists every flag.")).after_long_help(example)
    })
}
