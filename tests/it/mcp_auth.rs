//! API keys and JWTs.

use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Reply, Session, World, http, says, tool, until};

const RESOURCE: &str = "https://tools.example/mcp";

fn routes() -> String {
    tool("whoami", "readOnlyHint: true", "setBody: {simple: '${headers}'}")
        + &tool("wipe", "allowedRoles: admin", "")
}

fn with_token(url: &str, token: &str) -> Mcp {
    let mut mcp = Mcp::at(url);
    mcp.token = Some(token.into());
    mcp
}

/// The status, and the challenge.
fn knock(mcp: &Mcp) -> (u16, String) {
    let response = mcp.prepare("tools/list", json!({})).send().unwrap();
    (
        response.status().as_u16(),
        response.headers().get("www-authenticate").map_or("", |it| it.to_str().unwrap()).into(),
    )
}

#[test]
fn a_key_names_its_principal_owns_its_sessions_and_is_no_operators() {
    let flags = "--mcp --console --prop camel.server.mcp-auth=api-key --prop camel.server.mcp-api-keys=bot=key-one,other=key-two";
    let (world, app) = World::running(&routes(), flags);
    assert_eq!([knock(&Mcp::at(&app.url)).0, knock(&with_token(&app.url, "wrong")).0], [401, 401]);
    let bot = with_token(&app.url, "key-one");
    let seen = bot.call("whoami", json!({}));
    assert_eq!(seen["structuredContent"]["CamelMcpSecurityPrincipalName"], "bot");
    assert!(!seen.to_string().contains("key-one"));
    assert_eq!(
        http().get(format!("{}/q/dev/approvals", app.url)).bearer_auth("key-one").send().unwrap().status(),
        401
    );

    let mut session = Session::open(&bot);
    assert_eq!(session.call("whoami", json!({}))["isError"], false);
    session.client.token = Some("key-two".into());
    assert_eq!(session.post(json!({"id": 1, "method": "tools/list"})).status(), 404);

    world
        .run(&format!("run app.camel.yaml {flags} --prop camel.server.dev-console-tokens=desk=key-one"))
        .fails(1, "also an operator's token");
    world.run("run app.camel.yaml --mcp --prop camel.server.mcp-api-keys=a=b").fails(1, "no effect without");
}

fn claims(changes: Value) -> Value {
    let mut claims = json!({"sub": "user-1", "iss": "https://issuer.example", "aud": RESOURCE, "scope": "tools", "exp": jsonwebtoken::get_current_timestamp() + 600});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, claim| !claim.is_null());
    claims
}

fn jwt_flags(keys: &str) -> String {
    let settings = [
        "auth=jwt",
        "jwt-issuer=https://issuer.example",
        &format!("resource-uri={RESOURCE}"),
        "required-scopes=tools",
        keys,
    ];
    settings.map(|setting| format!("--prop camel.server.mcp-{setting}")).join(" ") + " --mcp"
}

#[test]
fn a_jwt_must_be_for_us_in_time_and_in_scope() {
    let secret = "0123456789abcdef0123456789abcdef";
    let (_world, app) = World::running(&routes(), &jwt_flags(&format!("jwt-secret={secret}")));
    let signed = |changes, secret: &str| {
        with_token(
            &app.url,
            &jsonwebtoken::encode(
                &Header::default(),
                &claims(changes),
                &EncodingKey::from_secret(secret.as_bytes()).unwrap(),
            )
            .unwrap(),
        )
    };
    let wrong = [
        json!({"aud": "other"}),
        json!({"aud": null}),
        json!({"iss": "other"}),
        json!({"iss": null}),
        json!({"exp": 1}),
        json!({"exp": null}),
        json!({"nbf": 4e9 as u64}),
        json!({"sub": null}),
    ];
    for changes in wrong {
        assert_eq!(knock(&signed(changes.clone(), secret)).0, 401, "{changes}");
    }
    assert_eq!(knock(&signed(json!({}), &secret.to_uppercase())).0, 401);
    let (status, challenge) = knock(&signed(json!({"scope": "other"}), secret));
    assert!(
        status == 403
            && challenge.contains(r#"error="insufficient_scope""#)
            && challenge.contains(r#"scope="tools""#),
        "{challenge}"
    );

    says(
        knock(&Mcp::at(&app.url)).1,
        r#"resource_metadata="https://tools.example/.well-known/oauth-protected-resource/mcp""#,
    );
    let metadata: Value = http()
        .get(format!("{}/.well-known/oauth-protected-resource/mcp", app.url))
        .send()
        .unwrap()
        .json()
        .unwrap();
    assert_eq!(
        (&metadata["resource"], &metadata["authorization_servers"]),
        (&json!(RESOURCE), &json!(["https://issuer.example"]))
    );

    assert_eq!(signed(json!({}), secret).tool_names(), ["whoami"]);
    let admin = signed(json!({"roles": ["admin"]}), secret);
    assert_eq!(admin.tool_names(), ["whoami", "wipe"]);
    assert_eq!(
        admin.call("whoami", json!({}))["structuredContent"]["CamelMcpSecurityPrincipalRoles"],
        json!(["tools", "admin"])
    );
}

#[test]
fn published_keys_are_followed_when_they_rotate() {
    let published = Arc::new(Mutex::new(json!({"keys": []})));
    let served = Arc::clone(&published);
    let issuer = Backend::answering(move |_, _| Reply::json(&served.lock().unwrap()));
    let (_world, app) = World::running(&routes(), &jwt_flags(&format!("jwt-jwks-url={}/jwks", issuer.url)));
    for id in ["first", "second"] {
        let pair = aws_lc_rs::signature::EcdsaKeyPair::generate(
            &aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED_SIGNING,
        )
        .unwrap();
        let key = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(id.into());
        let client = with_token(&app.url, &jsonwebtoken::encode(&header, &claims(json!({})), &key).unwrap());
        assert_eq!(knock(&client).0, 401);
        let mut jwk = json!(Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap());
        jwk["kid"] = id.into();
        *published.lock().unwrap() = json!({"keys": [jwk]});
        until("the new key is known", || knock(&client).0 == 200);
    }
}
