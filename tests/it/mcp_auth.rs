//! API keys and JWTs.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Reply, Session, World, http, says, tool, until};

const RESOURCE: &str = "https://tools.example/mcp";
const SECRET: &str = "0123456789abcdef0123456789abcdef";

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

fn sign(changes: Value, secret: &str) -> String {
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::default(), &claims(changes), &key).unwrap()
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
    let (_world, app) = World::running(&routes(), &jwt_flags(&format!("jwt-secret={SECRET}")));
    let signed = |changes| with_token(&app.url, &sign(changes, SECRET));
    let wrong = [
        json!({"aud": "other"}),
        json!({"aud": null}),
        json!({"iss": "other"}),
        json!({"iss": null}),
        json!({"exp": 1}),
        json!({"exp": null}),
        json!({"nbf": 4e9 as u64}),
        json!({"nbf": "now"}),
        json!({"sub": null}),
        json!({"sub": 7}),
    ];
    for changes in wrong {
        assert_eq!(knock(&signed(changes.clone())).0, 401, "{changes}");
    }
    assert_eq!(knock(&with_token(&app.url, &sign(json!({}), &SECRET.to_uppercase()))).0, 401);
    assert_eq!(knock(&signed(json!({"nbf": 1.5, "exp": 4_000_000_000.5}))).0, 200);
    let (status, challenge) = knock(&signed(json!({"scope": "other"})));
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

    assert_eq!(signed(json!({})).tool_names(), ["whoami"]);
    let admin = signed(json!({"roles": ["admin"]}));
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
        let (jwk, token) = key_and_token(id);
        let client = with_token(&app.url, &token);
        assert_eq!(knock(&client).0, 401);
        *published.lock().unwrap() = json!({"keys": [jwk]});
        until("the new key is known", || knock(&client).0 == 200);
        assert_eq!(knock(&with_token(&app.url, &key_and_token(id).1)).0, 401, "another key under that id");
        assert_eq!(knock(&with_token(&app.url, &sign(json!({}), SECRET))).0, 401, "another kind of key");
    }
}

/// A new key under `id`: what its issuer would publish, and a token that it has signed.
fn key_and_token(id: &str) -> (Value, String) {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let key = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
    let mut header = Header::new(Algorithm::ES256);
    header.kid = Some(id.into());
    let mut jwk = json!(Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap());
    jwk["kid"] = id.into();
    (jwk, jsonwebtoken::encode(&header, &claims(json!({})), &key).unwrap())
}

#[test]
fn a_known_key_does_not_wait_for_the_fetch_of_an_unknown_one() {
    let (known_key, known) = key_and_token("known");
    let (new_key, new) = key_and_token("new");
    let (slow, gate) = Backend::held();
    let held = slow.url.clone();
    let issuer = Backend::answering(move |_, before| {
        if before == 0 {
            return Reply::json(&json!({"keys": [known_key]}));
        }
        http().get(&held).send().unwrap();
        Reply::json(&json!({"keys": [known_key, new_key]}))
    });
    let (_world, app) = World::running(&routes(), &jwt_flags(&format!("jwt-jwks-url={}/jwks", issuer.url)));
    assert_eq!(knock(&with_token(&app.url, &known)).0, 200);
    std::thread::scope(|scope| {
        scope.spawn(|| until("the new key is known", || knock(&with_token(&app.url, &new)).0 == 200));
        until("the issuer is being asked", || slow.count() == 1);
        let status = knock(&with_token(&app.url, &known)).0;
        gate.open();
        assert_eq!(status, 200);
    });
    // Had the known key waited, that fetch would have timed out, and another been needed.
    assert_eq!(issuer.count(), 2);
}

#[test]
fn an_audience_may_be_any_text_and_the_metadata_names_the_endpoint() {
    let guid = "6e74172b-be56-4843-9ff4-e66a39bb12e3";
    for (property, audience, public) in [
        ("mcp-resource-uri", guid, None),
        ("mcp-jwt-audience", "api://default", None),
        ("mcp-resource-uri", "api://default", Some("https://tools.example")),
        ("mcp-jwt-audience", "https://api.example", Some("https://tools.example")),
    ] {
        let settings =
            ["mcp-auth=jwt".into(), format!("mcp-jwt-secret={SECRET}"), format!("{property}={audience}")];
        let settings = settings.into_iter().chain(public.map(|url| format!("public-url={url}")));
        let flags: String = settings.map(|setting| format!(" --prop camel.server.{setting}")).collect();
        let (_world, app) = World::running(&routes(), &format!("--mcp {flags}"));
        let status = |aud| knock(&with_token(&app.url, &sign(json!({"aud": aud}), SECRET))).0;
        assert_eq!(
            [json!(audience), json!(["other", audience]), json!(RESOURCE)].map(status),
            [200, 200, 401]
        );

        let base = public.unwrap_or(&app.url);
        let path = "/.well-known/oauth-protected-resource/mcp";
        says(knock(&Mcp::at(&app.url)).1, &format!(r#"resource_metadata="{base}{path}""#));
        let metadata: Value = http().get(format!("{}{path}", app.url)).send().unwrap().json().unwrap();
        assert_eq!(
            metadata,
            json!({"resource": format!("{base}/mcp"), "bearer_methods_supported": ["header"]})
        );
    }
}

#[test]
fn a_listed_origin_can_use_mcp_from_a_browser_and_not_the_console() {
    let page = "https://app.example";
    let flags = jwt_flags(&format!("jwt-secret={SECRET}"));
    let flags = format!("{flags} --console --prop camel.server.mcp-allowed-origins={page}");
    let (_world, app) = World::running(&routes(), &flags);
    let wanted = "authorization,content-type,mcp-method,mcp-param-region";
    let preflight = |path: &str, origin: &str| {
        let request = http().request(reqwest::Method::OPTIONS, format!("{}{path}", app.url));
        let request = request.header("origin", origin).header("access-control-request-method", "POST");
        request.header("access-control-request-headers", wanted).send().unwrap()
    };
    for path in ["/mcp", "/.well-known/oauth-protected-resource/mcp"] {
        let allowed = preflight(path, page);
        assert_eq!(allowed.status(), 204);
        assert_eq!(allowed.headers()["access-control-allow-origin"], page);
        assert_eq!(allowed.headers()["access-control-allow-headers"], wanted);
    }
    for (path, origin) in
        [("/mcp", "https://evil.example"), ("/mcp", "http://localhost:1"), ("/q/dev/command", page)]
    {
        assert!(!preflight(path, origin).headers().contains_key("access-control-allow-origin"));
    }
    let console = http().get(format!("{}/q/dev/tools", app.url)).header("origin", page);
    assert_eq!(console.send().unwrap().status(), 403);

    // The page must be able to read a challenge too.
    for (token, status) in [(sign(json!({}), SECRET), 200), ("wrong".into(), 401)] {
        let request = with_token(&app.url, &token).prepare("tools/call", json!({"name": "whoami"}));
        let response = request.header("origin", page).send().unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["access-control-allow-origin"], page);
        assert_eq!(response.headers()["access-control-expose-headers"], "*");
    }
}
