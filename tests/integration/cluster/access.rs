//! Who may call a worker: the token, the version and TLS.

use super::wait_for;
use crate::harness::Sandbox;
use crate::workers::Workers;

#[test]
fn every_call_needs_the_token() {
    let sandbox = Sandbox::new();
    let workers = Workers::start(1);
    let refusal = |flags: &[&str], token: &str| {
        let mut command = sandbox.command(flags);
        command.env("COSTQL_CLUSTER_TOKEN", token);
        let output = wait_for(command.spawn().unwrap());
        assert_eq!(output.code, 1, "{}{}", output.out, output.err);
        assert!(!output.out.contains("count"), "{}", output.out);
        assert!(!output.err.contains("hunter2"), "{}", output.err);
        output.err
    };
    for size in ["0", "1g"] {
        let script = format!(
            "{}; SET costql.cluster.minBytes = {size}; SELECT count(*) FROM range(9)",
            workers.setup()
        );
        assert!(refusal(&["-e", &script], "hunter2").starts_with("[CLUSTER_TOKEN_REFUSED]"));
        assert!(refusal(&["-e", &script], "").starts_with("[CLUSTER_TOKEN_MISSING]"));
    }
    assert!(refusal(&["--worker", "0"], " ").starts_with("[CLUSTER_TOKEN_MISSING]"));
    assert_eq!(
        sandbox.sql("SELECT '${env:COSTQL_CLUSTER_TOKEN}'"),
        "*********(redacted)"
    );

    // These calls are made directly, since a shell makes none without a token, and never reaches
    // the library's service with a wrong one. With the right token, the version is still missing.
    let status = async |path: &str, token: Option<&str>| {
        let url = format!("http://{}", workers.addresses[0]);
        let channel = tonic::transport::Channel::from_shared(url)
            .unwrap()
            .connect_lazy();
        let mut request = http::Request::post(path);
        if let Some(token) = token {
            request = request.header("authorization", token);
        }
        let request = request.body(tonic::body::Body::empty()).unwrap();
        let response = tower::ServiceExt::oneshot(channel, request).await.unwrap();
        tonic::Status::from_header_map(response.headers())
            .unwrap()
            .code()
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for path in [
        "/costql/health",
        "/costql/job?1-0",
        "/worker.WorkerService/ExecuteTask",
        "/worker.WorkerService/CoordinatorChannel",
    ] {
        let codes = [None, Some("Bearer hunter2"), Some("Bearer open sesame")]
            .map(|token| runtime.block_on(status(path, token)));
        assert_eq!(
            codes,
            [
                tonic::Code::Unauthenticated,
                tonic::Code::Unauthenticated,
                tonic::Code::FailedPrecondition
            ]
        );
    }
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn versions_must_agree() {
    let workers = Workers::start_with(1, |command| command.env("COSTQL_FEIGNED_VERSION", "9.9.9"));
    let error = Sandbox::new().error(&format!(
        "{}; SELECT count(*) FROM range(9)",
        workers.setup()
    ));
    assert!(error.starts_with("[CLUSTER_VERSION_MISMATCH]"), "{error}");
    assert!(error.contains("costql 9.9.9"), "{error}");
    assert_eq!(workers.shown("status"), ["refused"]);
}

#[test]
fn tls_is_spoken_and_needed_beyond_loopback() {
    let sandbox = Sandbox::new();
    for name in ["own", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        sandbox.write(&format!("{name}.pem"), made.cert.pem());
        sandbox.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let workers = Workers::start_with(2, |command| {
        command
            .arg("--tls-cert")
            .arg(sandbox.path("own.pem"))
            .arg("--tls-key")
            .arg(sandbox.path("own.key"))
    });
    let shuffle = format!(
        "{}; SELECT count(*) FROM (SELECT DISTINCT id % 9000 FROM range(50000))",
        workers.setup()
    );
    assert_eq!(
        sandbox.sql(&format!("SET costql.cluster.tls.ca = own.pem; {shuffle}")),
        "9000"
    );
    sandbox.assert_error_contains(
        &format!("SET costql.cluster.tls.ca = other.pem; {shuffle}"),
        "certificate",
    );
    sandbox.assert_error_starts_with(&shuffle, "[NO_WORKERS]");
    // Both are refused before any socket is opened.
    assert!(
        sandbox
            .run(&["--worker", "0.0.0.0:0"], "")
            .err
            .starts_with("[CLUSTER_TLS_REQUIRED]")
    );
    sandbox.assert_error_starts_with(
        "SET costql.cluster.workers = 0.0.0.0:1; SELECT 1",
        "[CLUSTER_TLS_REQUIRED]",
    );
}
