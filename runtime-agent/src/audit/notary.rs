//! Signs checkpoints. The keys and the last checkpoint are files, so whoever can write only the store can neither sign nor
//! have a rewritten chain signed.

use std::io;
use std::path::{Path, PathBuf};

use cameleer_control_proto::audit::{Checkpoint, Decision, Entry, RecordReceipt, SigningKey};
use cameleer_control_proto::command::KeyChange;
use cameleer_control_proto::{Error, ErrorCode, platform};
use tokio::sync::{Mutex, watch};

use super::blocking;
use super::chain::Chain;
use super::tree::Hashes;
use crate::{digest, options};

pub(crate) struct Notary {
    chain: Chain,
    key_file: PathBuf,
    checkpoint_file: PathBuf,
    /// Held while either file changes.
    turn: Mutex<()>,
    /// Told at each signing.
    pub(crate) signed: watch::Sender<()>,
}

impl Notary {
    pub(crate) fn new(chain: Chain, key_file: PathBuf, checkpoint_file: PathBuf) -> Self {
        Self { chain, key_file, checkpoint_file, turn: Mutex::new(()), signed: watch::Sender::default() }
    }

    /// A note over every record so far.
    pub(crate) async fn checkpoint(&self) -> Result<String, Error> {
        let _turn = self.turn.lock().await;
        // It is read first, so that it cannot be another process's later one.
        let last = read(&self.checkpoint_file).await?;
        let before = last.as_deref().and_then(|note| Checkpoint::read(note).ok());
        self.chain.head().await?;
        while self.chain.extend_tree().await? {}
        let checkpoint = self.read_tree(|hashes| hashes.checkpoint()).await?;

        match &before {
            Some(before) if before.origin == checkpoint.origin => {
                self.check_follows(before, &checkpoint).await?
            }
            _ => self.set_aside(last.as_deref()).await?,
        }
        let note = checkpoint.sign(&self.keys().await?);
        // The last one may have cosignatures too.
        if let Some(last) = last.filter(|last| last.starts_with(&note)) {
            return Ok(last);
        }
        write(&self.checkpoint_file, note.clone()).await?;
        self.signed.send_replace(());
        Ok(note)
    }

    /// Adds a witness's line to the checkpoint in the file, if that is still `note`.
    pub(crate) async fn add_cosignature(&self, note: &str, line: &str) -> Result<(), Error> {
        let _turn = self.turn.lock().await;
        match read(&self.checkpoint_file).await?.filter(|last| last.starts_with(note)) {
            Some(last) => write(&self.checkpoint_file, last + line).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn receipt(&self, seq: u64) -> Result<RecordReceipt, Error> {
        let note = self.checkpoint().await?;
        let checkpoint = Checkpoint::read(&note).expect("it has just been signed");
        let page = self.chain.audit_page(seq.saturating_sub(1), seq).await?;
        let line = page
            .lines
            .into_iter()
            .next()
            .filter(|_| (checkpoint.start() + 1..=checkpoint.last_seq()).contains(&seq));
        let line = line.ok_or_else(|| {
            Error::new(ErrorCode::UnknownRecord, format!("record {seq} is pruned, or does not exist"))
        })?;
        let index = seq - checkpoint.start() - 1;
        let path = self.read_tree(move |hashes| hashes.inclusion(index, checkpoint.size)).await?;
        Ok(RecordReceipt { line, index, path, note })
    }

    /// The hashes which prove that the tree of `size` leaves starts with that of `old`.
    pub(crate) async fn consistency(&self, old: u64, size: u64) -> Result<Vec<String>, Error> {
        let proof = self.read_tree(move |hashes| hashes.consistency(old, size)).await?;
        Ok(proof.iter().map(ToString::to_string).collect())
    }

    /// The public keys after `change`, the newest first.
    pub(crate) async fn change_keys(
        &self,
        change: Option<KeyChange>,
        operator: String,
    ) -> Result<Vec<String>, Error> {
        let _turn = self.turn.lock().await;
        let mut keys = self.keys().await?;
        match change {
            Some(KeyChange::Rotate) => keys.insert(0, self.new_key().await?),
            Some(KeyChange::Retire) => keys.truncate(1),
            None => {}
        }
        let public: Vec<_> = keys.iter().map(|key| key.public().to_string()).collect();
        if change.is_some() {
            write(&self.key_file, keys.iter().map(|key| key.secret() + "\n").collect()).await?;
            let note = Some(format!("checkpoints are signed by {}", public.join(" and ")));
            let operator = Some(operator);
            self.chain
                .record(Entry { decision: Decision::KeysChanged, operator, note, ..Entry::default() })
                .await?;
        }
        Ok(public)
    }

    /// They are read each time, since another process may have changed them.
    async fn keys(&self) -> Result<Vec<SigningKey>, Error> {
        let path = &self.key_file;
        if !path.exists() {
            let (file, secret) = (path.clone(), self.new_key().await?.secret() + "\n");
            blocking(move || platform::create_file_once(&file, secret.as_bytes()))
                .await
                .map_err(unusable(path))?;
            tracing::info!("the key that signs checkpoints is new, and is in {}", path.display());
            if self.checkpoint_file.exists() {
                let note = "the key that signed the earlier checkpoints is lost, and a new one signs";
                tracing::warn!("{note}");
                let entry =
                    Entry { decision: Decision::KeysChanged, note: Some(note.into()), ..Entry::default() };
                self.chain.record(entry).await?;
            }
        }
        let text = read(path).await?.unwrap_or_default();
        let keys: Option<Vec<_>> = text.split_whitespace().map(SigningKey::parse).collect();
        let not_keys = || {
            unusable(path)(io::Error::other("each of its lines must be a key, as PRIVATE+KEY+NAME+ID+KEY"))
        };
        keys.filter(|keys| !keys.is_empty()).ok_or_else(not_keys)
    }

    /// It is named after the log, as witnesses expect.
    async fn new_key(&self) -> Result<SigningKey, Error> {
        self.chain.head().await?;
        self.chain.plant_tree().await?;
        let origin = self.read_tree(|hashes| Ok(hashes.origin().to_owned())).await?;
        let mut seed = [0; 32];
        digest::system_randomness(&mut seed);
        Ok(SigningKey::new(&origin, seed))
    }

    async fn check_follows(&self, before: &Checkpoint, now: &Checkpoint) -> Result<(), Error> {
        let (size, root) = (before.size, before.root);
        let is_start = move |hashes: &Hashes<'_>| Ok(size < hashes.pruned() || hashes.root(size)? == root);
        if size <= now.size && self.read_tree(is_start).await? {
            return Ok(());
        }
        let message = format!(
            "no checkpoint was signed: the records through {} are not those that were last signed, so the store was rewritten or set back",
            before.last_seq()
        );
        let hint = format!(
            "{} is the evidence; to go on with the store as it is, move that away",
            self.checkpoint_file.display()
        );
        Err(Error::new(ErrorCode::Failed, message).hint(hint))
    }

    /// The last checkpoint of another log is evidence too.
    async fn set_aside(&self, last: Option<&str>) -> Result<(), Error> {
        let Some(last) = last.filter(|last| !last.trim().is_empty()) else { return Ok(()) };
        let aside = self.checkpoint_file.with_added_extension(digest::random_id(8));
        tracing::warn!("the last checkpoint was of another store, and is kept as {}", aside.display());
        write(&aside, last.into()).await
    }

    async fn read_tree<T: Send + 'static>(
        &self,
        read: impl Fn(&Hashes<'_>) -> super::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let why = if self.chain.store.address().is_memory() {
            "its store is in memory"
        } else {
            "it has no records"
        };
        let none = || {
            Error::new(ErrorCode::Unsupported, format!("`{}` has nothing to sign: {why}", self.chain.name))
        };
        self.chain.read_tree(read).await?.ok_or_else(none)
    }
}

/// Nothing, if there is no such file.
async fn read(path: &Path) -> Result<Option<String>, Error> {
    let file = path.to_owned();
    match blocking(move || options::read_text(std::fs::File::open(file)?)).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(|text| Some(text.replace("\r\n", "\n"))).map_err(unusable(path)),
    }
}

async fn write(path: &Path, text: String) -> Result<(), Error> {
    let file = path.to_owned();
    blocking(move || platform::replace_file(&file, text.as_bytes())).await.map_err(unusable(path))
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(ErrorCode::Failed, format!("cannot use {}: {error}", path.display()))
}
