//! Drives the real `cameleer` binary. This is the one integration-test binary, with a module for each feature.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod harness;

mod agent;
mod approvals;
mod approvers;
mod audit;
mod bad_days;
mod camel_files;
mod configuration;
mod console;
mod cookbook;
mod crash;
mod damage;
mod discovery;
mod doctor;
mod durability;
mod elsewhere;
mod envelope;
mod exact;
mod faults;
mod fleet;
mod gateway;
mod gateway_files;
mod gateway_imperfect;
mod gateway_reads;
mod gateway_sessions;
mod guard;
mod holds;
mod hook_policy;
mod hooks;
mod http;
mod incident;
mod journal;
mod layout;
mod limits;
mod load;
mod manual;
mod mcp_auth;
mod mcp_numbers;
mod mcp_questions;
mod mcp_server;
mod meaning;
mod models;
mod monitoring;
mod openapi;
mod operate;
mod policy;
mod postgres;
mod programs;
mod proofs;
mod provenance;
mod providers;
mod released;
mod repeats;
mod route_reads;
mod route_tests;
mod rules;
mod settle;
mod shop;
mod sql;
mod steps;
mod tasks;
mod transfer;
mod values;

#[test]
fn every_test_file_is_declared() {
    for entry in std::fs::read_dir(harness::repository().join("tests/it")).unwrap() {
        let module = entry.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned();
        let is_declared = include_str!("main.rs").contains(&format!("mod {module};"));
        assert!(is_declared || module == "main" || module.starts_with('.'), "{module} is not in main.rs");
    }
}
