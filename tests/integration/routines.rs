//! What the lessons on variables and SQL functions cannot show: other processes, limits, secrets,
//! and that a call means what its body does.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::Sandbox;

#[test]
fn processes_share_the_functions_of_a_warehouse() {
    let sandbox = Sandbox::new();
    let created = std::thread::scope(|scope| {
        let create = |number: usize| {
            let script = format!(
                "CREATE FUNCTION own{number}() RETURN {number}; CREATE FUNCTION common() RETURN 9"
            );
            let sandbox = &sandbox;
            scope.spawn(move || sandbox.run(&[], script).code == 0)
        };
        [0, 1, 2, 3]
            .map(create)
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(created.iter().filter(|has_won| **has_won).count(), 1);
    let sum = sandbox.sql("SELECT own0() + own1() + own2() + own3() + common()");
    assert_eq!(sum.trim(), "15");
}

#[test]
fn nested_calls_do_not_double_the_plan() {
    let nested = format!("{}id{}", "same(".repeat(60), ")".repeat(60));
    let script = format!(
        "CREATE TEMP FUNCTION same(x BIGINT) RETURN x + x - x; SELECT sum({nested}) FROM range(4)"
    );
    assert_eq!(Sandbox::new().sql(&script).trim(), "6");
}

#[test]
fn functions_that_double_their_work_meet_a_limit() {
    for body in ["PREVIOUS(x) + PREVIOUS(x + 1)", "PREVIOUS(PREVIOUS(x))"] {
        let mut script = "CREATE TEMP FUNCTION f0(x INT) RETURN x + 1;".to_owned();
        for level in 1..20 {
            let body = body.replace("PREVIOUS", &format!("f{}", level - 1));
            script += &format!("CREATE TEMP FUNCTION f{level}(x INT) RETURN {body};");
        }
        Sandbox::new().assert_error_contains(&script, "[QUERY_TOO_COMPLEX]");
    }
}

#[test]
fn no_secret_is_shown_from_a_statement_in_a_string() {
    let statements = [
        "EXECUTE IMMEDIATE 'SET fs.s3a.secret.key = hunter1';",
        "EXECUTE IMMEDIATE 'SET my.password hunter2';",
        "EXECUTE IMMEDIATE 'SELECT :token + nothing' USING 'hunter3' AS token;",
        "DECLARE password = 'hunter4';",
        "SET VAR password = 'hunter5';",
        "BEGIN SET password = 'hunter9'; END;",
        "BEGIN IF true THEN SET my.token = 'hunter10'; END IF; END;",
        "BEGIN DECLARE EXIT HANDLER FOR DIVIDE_BY_ZERO SET token = 'hunter12'; SELECT 1/0; END;",
        "ALTER DATABASE default SET TAGS ('password' = 'hunter11');",
        "CREATE WIDGET TEXT api_token DEFAULT 'hunter8';",
        "DECLARE later = 'SET my.token = hunter6 and more';",
        "EXECUTE IMMEDIATE later;",
        "EXECUTE IMMEDIATE 'CREATE VIEW v TBLPROPERTIES (''secret'' = ''hunter7'') AS SELECT 1';",
    ];
    let output = Sandbox::new().run(&["--verbose", "--continue-on-error"], statements.join("\n"));
    let shown = output.out + &output.err;
    assert!(shown.contains("(redacted)"), "{shown}");
    assert!(!shown.contains("hunter"), "{shown}");
}

/// An expression as calls of [`FUNCTIONS`], and as their bodies written out.
fn call_and_meaning() -> impl Strategy<Value = (String, String)> {
    let leaf = prop::sample::select(&["a", "b", "1", "2", "CAST(NULL AS INT)"][..])
        .prop_map(|text| (text.to_owned(), text.to_owned()));
    leaf.prop_recursive(3, 8, 2, |inner| {
        let function = prop::sample::select(&FUNCTIONS[..]);
        (function, inner.clone(), inner).prop_map(|((name, _, meaning), first, second)| {
            let meaning = meaning.replace("$x", &format!("({})", first.1));
            let meaning = meaning.replace("$y", &format!("({})", second.1));
            (format!("{name}({}, {})", first.0, second.0), meaning)
        })
    })
}

/// Each function's name, its body, and what that computes without a subquery.
const FUNCTIONS: [(&str, &str, &str); 4] = [
    ("mixed", "(x * x + y) % 4", "($x * $x + $y) % 4"),
    ("either", "SELECT coalesce(x, y)", "coalesce($x, $y)"),
    (
        "below",
        "SELECT count(*) FROM range(3) WHERE id < x OR id = y",
        "int(nvl(0 < $x OR 0 = $y, false)) + int(nvl(1 < $x OR 1 = $y, false)) \
         + int(nvl(2 < $x OR 2 = $y, false))",
    ),
    (
        "found",
        "if(EXISTS (SELECT 1 FROM range(2) WHERE id = x), mixed(x, y), y)",
        "if($x IN (0, 1), ($x * $x + $y) % 4, $y)",
    ),
];

#[test]
fn a_call_means_what_its_body_does() {
    let mut script = "CREATE TEMP VIEW t AS \
        SELECT nullif(int(id % 4), 3) AS a, nullif(int(id DIV 4), 3) AS b FROM range(16);"
        .to_owned();
    for (name, body, _) in FUNCTIONS {
        script += &format!("CREATE TEMP FUNCTION {name}(x INT, y INT) RETURNS INT RETURN {body};");
    }
    let mut runner = TestRunner::deterministic();
    for _ in 0..30 {
        let (call, meaning) = call_and_meaning().new_tree(&mut runner).unwrap().current();
        script += &format!("SELECT '{call}', a, b FROM t WHERE NOT {call} <=> {meaning};");
    }
    assert_eq!(Sandbox::new().sql(&script), "");
}
