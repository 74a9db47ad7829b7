//! The pins of our own tools.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Pin, PinBook, Standing, standing};
use crate::catalog::tool::Tool;
use crate::fault::{Fault, Faults, Origin};
use crate::options::read_text;

/// The hash of every version that was published, in memory or in `camel.ai.manifest`.
pub(crate) struct ManifestPins {
    known: Manifest,
    file: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    format: u32,
    /// Tool, then version, then hash. Old versions stay, so that one cannot come back changed.
    tools: BTreeMap<String, BTreeMap<String, String>>,
}

impl Default for Manifest {
    fn default() -> Self {
        Self { format: 1, tools: BTreeMap::new() }
    }
}

impl ManifestPins {
    pub(crate) fn new(file: Option<PathBuf>) -> Self {
        Self { known: Manifest::default(), file }
    }

    /// ManifestPins `tools`, or pins nothing and names those that changed.
    pub(crate) fn admit(&mut self, tools: &[Tool]) -> Result<(), Faults> {
        let Some(path) = &self.file else {
            self.known = self.known.with(tools)?;
            return Ok(());
        };
        let fault = |error| unusable(path, &error);
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        // The file is replaced whole, so processes take turns by its folder.
        let turn = File::open(folder).map_err(fault)?;
        turn.lock().map_err(fault)?;
        let before = Manifest::load(path).map_err(fault)?;
        let after = before.with(tools)?;
        if after != before {
            after.save(folder, path).map_err(fault)?;
        }
        Ok(())
    }
}

/// Checks `tools` against the manifest at `path`, without writing it.
pub(crate) fn check_manifest(path: &Path, tools: &[Tool]) -> Result<(), Faults> {
    Manifest::load(path).map_err(|error| unusable(path, &error))?.with(tools).map(drop)
}

impl PinBook for Manifest {
    type Error = std::convert::Infallible;

    fn pinned_hash(&self, tool: &str, version: &str) -> Result<Option<String>, Self::Error> {
        Ok(self.tools.get(tool).and_then(|versions| versions.get(version)).cloned())
    }
}

fn unusable(path: &Path, error: &io::Error) -> Fault {
    Origin::File(path.into(), 0).fault(format!("cannot use this manifest: {error}"))
}

impl Manifest {
    fn with(&self, tools: &[Tool]) -> Result<Self, Faults> {
        let mut next = self.clone();
        let mut faults = Faults::default();
        for tool in tools {
            let it = &tool.definition;
            next.tools.entry(it.name.clone()).or_default().insert(it.version.clone(), it.hash.clone());
            let offered = Pin { tool: &it.name, version: &it.version, hash: &it.hash };
            if let (Ok(Standing::Changed(before)), true) = (standing(self, offered), it.pin) {
                faults.push(tool.origin.fault(format!(
                    "Tool {} changed (definition hash {before:.12} is now {:.12}) but its version is still {}: \
                     set a new version= to publish the change",
                    it.name, it.hash, it.version
                )));
            }
        }
        faults.or(next)
    }

    fn load(path: &Path) -> io::Result<Self> {
        let text = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            file => read_text(file?)?,
        };
        let manifest: Self = serde_json::from_str(&text)?;
        if manifest.format != 1 {
            return Err(io::Error::other(format!("its format is {}, from a newer release", manifest.format)));
        }
        Ok(manifest)
    }

    fn save(&self, folder: &Path, path: &Path) -> io::Result<()> {
        let draft = path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.sync_all()?;
        std::fs::rename(draft, path)?;
        File::open(folder)?.sync_all()
    }
}
