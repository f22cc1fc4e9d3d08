//! The one-to-one map between token ids and (group, member) pairs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kintok_base::error::{Result, fail};
use kintok_base::{files, output};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(crate) const GROUPS_FILE: &str = "groups.json";
const FORMAT_VERSION: u32 = 1;

/// A one-to-one map between token ids and (group, member) pairs.
///
/// ```
/// // Tokens 2 and 0 share group 0, and token 1 is alone.
/// let grouping = kintok::Grouping::from_groups(&[vec![2, 0], vec![1]], None)?;
/// assert_eq!(grouping.pair(0), Some((0, 1)));
/// assert_eq!(grouping.token(0, 1), Some(0));
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grouping {
    token_group: Vec<u32>,
    token_member: Vec<u32>,
    max_group_size: usize,
    groups: Vec<Vec<u32>>,
}

/// The content of `groups.json`. Only the two lists are required.
#[derive(Deserialize)]
pub(crate) struct GroupsFile {
    token_group: Vec<u32>,
    token_member: Vec<u32>,
    max_group_size: Option<usize>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl GroupsFile {
    pub fn read(path: &Path) -> Result<(Grouping, Map<String, Value>)> {
        let file: Self = files::read_versioned(path, FORMAT_VERSION)?;
        let grouping = Grouping::new(file.token_group, file.token_member, file.max_group_size);
        Ok((grouping.map_err(|cause| files::damaged(path, cause))?, file.rest))
    }

    /// Writes one key per line, which is readable without being large.
    pub fn to_json(grouping: &Grouping, extra: Map<String, Value>) -> String {
        let mut fields = Map::new();
        fields.insert("format_version".into(), FORMAT_VERSION.into());
        fields.insert("max_group_size".into(), grouping.max_group_size.into());
        fields.insert("token_group".into(), json!(grouping.token_group));
        fields.insert("token_member".into(), json!(grouping.token_member));
        for (key, value) in extra {
            fields.entry(key).or_insert(value);
        }
        let lines: Vec<String> =
            fields.iter().map(|(key, value)| format!("  {}: {value}", json!(key))).collect();
        format!("{{\n{}\n}}\n", lines.join(",\n"))
    }
}

impl Grouping {
    /// Builds the map from each token's group and member. `max_group_size` defaults to the size of the largest
    /// group.
    pub fn new(token_group: Vec<u32>, token_member: Vec<u32>, max_group_size: Option<usize>) -> Result<Self> {
        if token_group.len() != token_member.len() {
            fail!(
                Invalid,
                "token_group has {} entries and token_member has {}",
                token_group.len(),
                token_member.len()
            );
        }
        let needed = token_member.iter().max().map_or(1, |&last| last as usize + 1);
        let max_group_size = max_group_size.unwrap_or(needed);
        if max_group_size < needed {
            fail!(Invalid, "member {} is not below max_group_size, {max_group_size}", needed - 1);
        }
        let pair = |id: u32| (token_group[id as usize], token_member[id as usize]);
        let mut ids: Vec<u32> = (0..token_group.len() as u32).collect();
        ids.sort_by_key(|&id| pair(id));
        if let Some(same) = ids.windows(2).find(|two| pair(two[0]) == pair(two[1])) {
            fail!(
                Invalid,
                "the map is not one-to-one: tokens {} and {} are both {:?}",
                same[0],
                same[1],
                pair(same[0])
            );
        }
        let groups: Vec<Vec<u32>> =
            ids.chunk_by(|&a, &b| pair(a).0 == pair(b).0).map(<[u32]>::to_vec).collect();
        if let Some((missing, _)) = (0..).zip(&groups).find(|(group, members)| pair(members[0]).0 != *group) {
            fail!(Invalid, "group {missing} has no token; groups must be numbered from 0 without gaps");
        }
        Ok(Self { token_group, token_member, max_group_size, groups })
    }

    /// Makes every token a group of its own.
    pub fn flat(vocab_size: usize) -> Self {
        let ids = 0..vocab_size as u32;
        Self {
            token_group: ids.clone().collect(),
            token_member: vec![0; vocab_size],
            max_group_size: 1,
            groups: ids.map(|id| vec![id]).collect(),
        }
    }

    /// Builds the map from each group's token ids, in member order. Every id must occur exactly once.
    pub fn from_groups(groups: &[Vec<u32>], max_group_size: Option<usize>) -> Result<Self> {
        let mut pairs = vec![None; groups.iter().map(Vec::len).sum()];
        for (group, members) in (0..).zip(groups) {
            if members.is_empty() {
                fail!(Invalid, "group {group} has no token");
            }
            for (member, &id) in (0..).zip(members) {
                if pairs.get_mut(id as usize).is_none_or(|pair| pair.replace((group, member)).is_some()) {
                    fail!(Invalid, "token {id} is out of range or in two groups");
                }
            }
        }
        let (token_group, token_member) = pairs.into_iter().flatten().unzip();
        Self::new(token_group, token_member, max_group_size)
    }

    /// Reads `groups.json`, given as the file or its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { output::saved_file(path, GROUPS_FILE) } else { path.to_owned() };
        Ok(GroupsFile::read(&path)?.0)
    }

    /// Writes `groups.json`, given as the file or an existing folder.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path, Map::new())
    }

    /// [`save`](Self::save), with more keys, which loading ignores.
    pub fn save_with(&self, path: impl AsRef<Path>, extra: Map<String, Value>) -> Result<()> {
        let path: PathBuf = path.as_ref().into();
        output::write(
            &if path.is_dir() { path.join(GROUPS_FILE) } else { path },
            GroupsFile::to_json(self, extra),
        )
    }

    /// Each token's group.
    pub fn token_group(&self) -> &[u32] {
        &self.token_group
    }

    /// Each token's number within its group.
    pub fn token_member(&self) -> &[u32] {
        &self.token_member
    }

    /// The number of tokens.
    pub fn vocab_size(&self) -> usize {
        self.token_group.len()
    }

    /// The number of groups, those of one token included.
    pub fn num_groups(&self) -> usize {
        self.groups.len()
    }

    /// The bound on member numbers, and so the size of a model's member embedding matrix.
    pub fn max_group_size(&self) -> usize {
        self.max_group_size
    }

    /// A token's group and member.
    pub fn pair(&self, id: u32) -> Option<(u32, u32)> {
        Some((*self.token_group.get(id as usize)?, self.token_member[id as usize]))
    }

    /// The id of a group's member.
    pub fn token(&self, group: u32, member: u32) -> Option<u32> {
        self.members(group)?.iter().copied().find(|&id| self.token_member[id as usize] == member)
    }

    /// A group's ids, in member order.
    pub fn members(&self, group: u32) -> Option<&[u32]> {
        self.groups.get(group as usize).map(Vec::as_slice)
    }

    /// Every group's ids, in member order.
    pub fn groups(&self) -> &[Vec<u32>] {
        &self.groups
    }

    /// How many groups there are of each size.
    pub fn group_sizes(&self) -> BTreeMap<usize, usize> {
        let mut sizes = BTreeMap::new();
        for members in &self.groups {
            *sizes.entry(members.len()).or_default() += 1;
        }
        sizes
    }
}
