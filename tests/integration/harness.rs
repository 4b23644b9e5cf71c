//! Runs the built program in a temporary folder, and reads what it prints.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// The root of the repository.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The statements that choose each of the three planners.
pub const PLANNERS: [&str; 3] = [
    "SET cbo = off",
    "SET cbo = on; SET costql.optimizer = spark",
    "SET cbo = on",
];

/// How the names of the variables start that lead to servers, or hold keys for them.
const SERVER_VARIABLES: [&str; 6] = [
    "AWS_",
    "AZURE_",
    "DATABRICKS_",
    "GOOGLE_",
    "HADOOP_",
    "STORAGE_EMULATOR_",
];

/// A working folder for one test. The default warehouse is in it.
pub struct Sandbox(TempDir);

/// How a process ended, and what it printed.
pub struct Output {
    /// The exit code, or -1 if a signal ended the process.
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    /// What a process printed that must have succeeded.
    #[track_caller]
    pub fn rows(&self) -> String {
        assert_eq!(self.code, 0, "{}", self.err);
        self.out.trim_end().to_owned()
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        Output {
            code: output.status.code().unwrap_or(-1),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A sandbox whose default warehouse is a copy of `folder`.
    pub fn with_warehouse(folder: &Path) -> Self {
        let sandbox = Self::new();
        for name in files_under(folder) {
            let contents = std::fs::read(folder.join(&name)).unwrap();
            sandbox.write(&format!("costql-warehouse/{name}"), contents);
        }
        sandbox
    }

    /// A sandbox with the analyzed tables of `sample_data`.
    pub fn with_flights() -> Self {
        let mut script = String::new();
        for table in ["flights", "planes", "airlines", "airports", "weather"] {
            let file = format!("{ROOT}/sample_data/{table}.parquet");
            script += &format!("CREATE TABLE {table} USING parquet LOCATION '{file}';");
        }
        script += "ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS";

        let sandbox = Sandbox::new();
        sandbox.sql(&script);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Writes a file, and makes any folders that it needs.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// The files under a folder of the sandbox, in order, as paths from that folder.
    pub fn files(&self, folder: &str) -> Vec<String> {
        files_under(&self.path(folder))
    }

    /// The path of the first file under a folder of the sandbox.
    pub fn first_file(&self, folder: &str) -> PathBuf {
        self.path(folder).join(&self.files(folder)[0])
    }

    /// The program with these flags, ready to start in the sandbox with all its streams piped.
    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_costql"));
        command
            .current_dir(self.0.path())
            .env_remove("COSTQL_WAREHOUSE")
            .env("USER", "ada")
            .env("HOME", self.0.path().join("home"))
            .env("COSTQL_CLUSTER_TOKEN", "open sesame")
            .args(["--conf", "costql.threads=2"])
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());

        // No test may reach any address but its own, nor use the machine's keys.
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            let is_for_servers = SERVER_VARIABLES.iter().any(|start| text.starts_with(start));
            if is_for_servers || text.to_lowercase().ends_with("_proxy") {
                command.env_remove(&name);
            }
        }
        command
    }

    /// Runs the program to its end, with `input` on its standard input.
    pub fn run(&self, flags: &[&str], input: impl AsRef<[u8]> + Send) -> Output {
        let mut child = self.command(flags).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // The input is written on another thread, since the program prints while it reads.
        std::thread::scope(|scope| {
            scope.spawn(move || _ = stdin.write_all(input.as_ref()));
            child.wait_with_output().unwrap().into()
        })
    }

    /// Runs a script that must succeed, and returns its rows as bare cells between tabs.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.run(&["--format", "raw"], script).rows()
    }

    /// Runs a script that must fail, and returns its error from the `[CLASS]` on.
    #[track_caller]
    pub fn error(&self, script: &str) -> String {
        let output = self.run(&["--format", "raw"], script);
        assert_eq!(output.code, 1, "{}{}", output.out, output.err);
        let class_start = output.err.find('[').unwrap();
        output.err[class_start..].to_owned()
    }

    #[track_caller]
    pub fn assert_output_contains(&self, script: &str, part: &str) {
        let output = self.sql(script);
        assert!(output.contains(part), "{script}\n{output}");
    }

    #[track_caller]
    pub fn assert_error_contains(&self, script: &str, part: &str) {
        let error = self.error(script);
        assert!(error.contains(part), "{script}\n{error}");
    }

    #[track_caller]
    pub fn assert_error_starts_with(&self, script: &str, start: &str) {
        let error = self.error(script);
        assert!(error.starts_with(start), "{script}\n{error}");
    }

    /// Runs a script in which every line of output is a JSON document, and returns those.
    #[track_caller]
    pub fn documents(&self, script: &str) -> Vec<Value> {
        self.sql(script)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Runs statements in one process that goes on after errors. Returns what each statement
    /// printed, on either stream.
    pub fn transcript(&self, format: &str, statements: &[&str]) -> Vec<String> {
        // A query after each statement prints this marker, as its column's name and as its value.
        const MARKER: &str = "-- next --";
        let mut script = String::new();
        for statement in statements {
            script += &format!("{statement}\n;SELECT '{MARKER}' AS `{MARKER}`;\n");
        }
        self.write("script.sql", script);

        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut child = self
            .command(&["--format", format, "--continue-on-error"])
            .args(["-f", "script.sql"])
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        child.wait().unwrap();

        let separator = match format {
            "raw" => format!("{MARKER}\n"),
            _ => format!("{MARKER}\n{MARKER}\n"),
        };
        let outputs: Vec<String> = text
            .split_terminator(&separator)
            .map(str::to_owned)
            .collect();
        assert_eq!(outputs.len(), statements.len(), "{text}");
        outputs
    }

    /// Like [`Sandbox::transcript`], after a `setup` whose output is left out.
    pub fn transcript_after<'a>(
        &self,
        format: &str,
        setup: &'a str,
        statements: impl IntoIterator<Item = &'a String>,
    ) -> Vec<String> {
        let mut all = vec![setup];
        all.extend(statements.into_iter().map(String::as_str));
        self.transcript(format, &all).split_off(1)
    }
}

/// The files under a folder, in order, as paths from that folder. Links are not followed.
pub fn files_under(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name();
    for entry in entries.into_iter().flatten() {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder).unwrap();
            names.push(name.display().to_string());
        }
    }
    names
}

/// The join order of a plan from `EXPLAIN FORMAT JSON`, such as `((a b) c)`. The two sides of each
/// join are in alphabetical order.
pub fn join_tree(node: &Value) -> String {
    let children = node["children"].as_array().unwrap();
    let mut sides: Vec<String> = children.iter().map(join_tree).collect();
    sides.sort();
    match node["table"].as_str() {
        Some(table) => table.rsplit('.').next().unwrap().to_owned(),
        None if sides.len() == 1 => sides.remove(0),
        None => format!("({})", sides.join(" ")),
    }
}
