//! AWS profiles.

use super::{assert_has, closed_address, printed, respond_and_drain};
use crate::harness::Sandbox;
use crate::s3::relay::{Relay, listen};

/// The file in which `aws sso login` keeps the token of the session `work`.
const SSO_CACHE: &str = "home/.aws/sso/cache/e274eeff768c6396088ec6eb091f4bf4d47ab1e0.json";

/// Stands in for the services that give out the keys of a role.
fn sign_in_server() -> String {
    listen(|head, client| {
        let (status, body) = if head.contains("Credential=base/") {
            let body = "<AssumeRoleResponse><AssumeRoleResult><Credentials>\
                <AccessKeyId>tester</AccessKeyId><SecretAccessKey>tester-secret</SecretAccessKey>\
                <SessionToken></SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>\
                </Credentials></AssumeRoleResult></AssumeRoleResponse>";
            ("200 OK", body)
        } else if head.contains("sso_bearer_token: hunter-sso") {
            let body = r#"{"roleCredentials": {"accessKeyId": "tester",
                "secretAccessKey": "tester-secret", "expiration": 4070908800000}}"#;
            ("200 OK", body)
        } else {
            let body = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>";
            ("403 Forbidden", body)
        };
        respond_and_drain(client, status, body);
    })
}

fn write_profiles(sandbox: &Sandbox, endpoint: &str) {
    sandbox.write(
        "home/.aws/credentials",
        "[default]\naws_access_key_id = tester\naws_secret_access_key = tester-secret\n\
         [base]\naws_access_key_id = base\naws_secret_access_key = hunter1\n\
         [wrong]\naws_access_key_id = tester\naws_secret_access_key = hunter2\n",
    );
    let role = "role_arn = arn:aws:iam::1:role/r";
    let profiles = [
        ("default", String::new()),
        ("wrong", String::new()),
        ("process", "credential_process = cat keys.json".to_owned()),
        ("expiring", "credential_process = sh expiring.sh".to_owned()),
        ("broken", "credential_process = sh broken.sh".to_owned()),
        ("role", format!("{role}\nsource_profile = base")),
        ("denied", format!("{role}\nsource_profile = wrong")),
        (
            "sso",
            "sso_session = work\nsso_account_id = 1\nsso_role_name = r".to_owned(),
        ),
    ];
    let mut config =
        format!("[sso-session work]\nsso_region = eu-west-1\nsso_start_url = {endpoint}\n");
    for (name, lines) in profiles {
        config +=
            &format!("[profile {name}]\nendpoint_url = {endpoint}\nregion = eu-west-1\n{lines}\n");
    }
    sandbox.write("home/.aws/config", config);

    let keys = r#""Version": 1, "AccessKeyId": "tester", "SecretAccessKey": "tester-secret""#;
    sandbox.write("keys.json", format!("{{{keys}}}"));
    // Its first keys are wrong, as those are that have been revoked.
    let expiring = "[ -e asked ] && exec cat keys.json; touch asked; sed s/tester-s/old/ keys.json";
    sandbox.write("expiring.sh", expiring);
    sandbox.write("broken.sh", "echo secret=hunter3 >&2; exit 1");
    sandbox.write(
        SSO_CACHE,
        r#"{"accessToken": "hunter-sso", "expiresAt": "2099-01-01T00:00:00Z"}"#,
    );
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn every_kind_of_profile_gives_keys_and_an_endpoint() {
    let relay = Relay::start();
    let sandbox = Sandbox::new();
    sandbox.write("data/a.csv", "7");
    let query = format!(
        "FROM csv.`{}`",
        relay.upload("private", sandbox.path("data"))
    );
    write_profiles(&sandbox, &relay.server);
    let sign_in = sign_in_server();
    let proxy = format!("http://{}", closed_address());
    let read = |more: &[(&str, &str)], setup: &str| {
        let mut variables = vec![
            ("AWS_ENDPOINT_URL_STS", &*sign_in),
            ("AWS_ENDPOINT_URL_SSO", &*sign_in),
            // Whatever goes wrong, no request leaves this machine.
            ("HTTPS_PROXY", &*proxy),
        ];
        variables.extend(more);
        printed(&sandbox, &variables, &format!("{setup}; {query}"))
    };

    for profile in ["", "process", "expiring", "role", "sso"] {
        let variable = (!profile.is_empty()).then_some(("AWS_PROFILE", profile));
        assert_eq!(read(variable.as_slice(), ""), "7", "{profile}");
    }
    for (profile, expected) in [
        ("wrong", "finds the secret key wrong"),
        ("broken", "The AWS profile `broken` gives no keys"),
        ("denied", "AccessDenied"),
        ("absent", "no such profile"),
    ] {
        assert_has(&read(&[("AWS_PROFILE", profile)], ""), &[expected]);
    }

    // Keys come before a profile, unless the profile's provider is asked for.
    let keys = [
        ("AWS_ACCESS_KEY_ID", "nobody"),
        ("AWS_SECRET_ACCESS_KEY", "hunter4"),
    ];
    assert_has(&read(&keys, ""), &["does not know the access key"]);
    let provider = "SET fs.s3a.aws.credentials.provider = \
                    com.amazonaws.auth.profile.ProfileCredentialsProvider";
    assert_eq!(read(&keys, provider), "7");
}
