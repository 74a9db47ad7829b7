//! The files that come from others: API descriptions, clients' settings, checkpoints and receipts.

use std::path::Path;

use cameleer_control_proto::audit::{Checkpoint, RecordReceipt, SigningKey, WitnessKey};
use cameleer_mcp::{ClientFile, wrapped};
use cameleer_routes::{CamelContext, OpenApiConfig};
use cameleer_runtime_agent::Options;

pub(crate) fn descriptions(bytes: &[u8]) {
    let file = crate::FOLDER.path().join("api.yaml");
    std::fs::write(&file, bytes).expect("the folder is ours");
    let routes = CamelContext::new().compile().expect("there are none");
    drop(OpenApiConfig::read(&[file], &mut Options::default()).load(&routes));
}

pub(crate) fn client_files(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for name in ["mcp.json", "config.toml"] {
        let Ok(file) = ClientFile::parse(Path::new(name), &text) else { continue };
        for server in file.servers() {
            wrapped::server_name(server.name);
            wrapped::program(server.fields);
            wrapped::unwrap(server.fields);
        }
    }
}

/// Nothing that the fuzzer writes is signed by our key.
pub(crate) fn proofs(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace('|', "\n");
    let keys = [SigningKey::new("ours", [7; 32]).public()];
    assert!(Checkpoint::verify(&text, &keys, &[]).is_err());
    if let Ok(checkpoint) = Checkpoint::read(&text) {
        assert!(checkpoint.last_seq() >= checkpoint.start());
    }
    if let Ok(receipt) = RecordReceipt::read(&text) {
        assert!(receipt.verify(&keys, &[]).is_err());
    }
    drop((SigningKey::parse(&text), text.parse::<WitnessKey>()));
}
