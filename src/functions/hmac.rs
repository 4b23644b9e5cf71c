//! `hmac`, as RFC 2104 defines it. It is bound to calls of the digests that SQL already has:
//!
//! ```text
//! digest((key XOR outer pad) || digest((key XOR inner pad) || message))
//! ```

use super::{Definition, Environment, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{Binary, Int, String as Text};
use crate::expr::kernel::{Row, per_row};
use crate::expr::{Comparison, Expr, Function};

const INNER_PAD: i32 = 0x36;
const OUTER_PAD: i32 = 0x5C;

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["hmac"])
    .usage(
        "(key, message[, algorithm]): its authentication code, by SHA-256, or by SHA-1, SHA-224, \
         SHA-384, SHA-512 or MD5",
    )
    .example(
        "hex(hmac('secret', 'note', 'MD5'))",
        "446722EFF48E9371D83070F298E07AD9",
    )
    .bind(bind_hmac)
    .helpers(&[&ALGORITHM, &PADDED_KEY])];

/// The index in `DIGESTS` of the algorithm with a name.
static ALGORITHM: Function = Function::new("hmac_algorithm")
    .can_fail()
    .kernel(|call| per_row(call, algorithm));

/// Fills a key up with zeros to a length, and XORs each byte with a pad.
static PADDED_KEY: Function = Function::new("hmac_key")
    .can_fail()
    .kernel(|call| per_row(call, padded_key));

struct Digest {
    name: &'static str,
    function: &'static str,
    /// The second operand of the function, if it takes one.
    bits: Option<i32>,
    block_bytes: i32,
}

const DIGESTS: [Digest; 6] = [
    Digest::new("MD5", "md5", None, 64),
    Digest::new("SHA-1", "sha1", None, 64),
    Digest::new("SHA-224", "sha2", Some(224), 64),
    Digest::new("SHA-256", "sha2", Some(256), 64),
    Digest::new("SHA-384", "sha2", Some(384), 128),
    Digest::new("SHA-512", "sha2", Some(512), 128),
];

impl Digest {
    const fn new(
        name: &'static str,
        function: &'static str,
        bits: Option<i32>,
        block_bytes: i32,
    ) -> Self {
        Self {
            name,
            function,
            bits,
            block_bytes,
        }
    }

    fn of(&self, environment: &Environment, bytes: Expr) -> Result<Expr> {
        let mut operands = vec![bytes];
        operands.extend(self.bits.map(Expr::int));
        let digits = environment.call(self.function, operands)?;
        environment.call("unhex", vec![digits])
    }

    fn hmac(&self, environment: &Environment, key: &Expr, message: &Expr) -> Result<Expr> {
        let block_bytes = Expr::int(self.block_bytes);
        let length = environment.call("length", vec![key.clone()])?;
        let is_long = length.compare(Comparison::Gt, block_bytes.clone());
        let key = Expr::when(is_long, self.of(environment, key.clone())?, key.clone());
        // An empty key is no error where there is no message.
        let key = Expr::when(message.clone().missing(), Expr::null(Binary), key);

        let mut result = message.clone();
        for pad in [INNER_PAD, OUTER_PAD] {
            let operands = vec![key.clone(), block_bytes.clone(), Expr::int(pad)];
            let padded = PADDED_KEY.call(operands, Binary);
            result = self.of(
                environment,
                environment.call("concat", vec![padded, result])?,
            )?;
        }
        Ok(result)
    }
}

fn bind_hmac(call: Invocation) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::string("SHA-256")])?;
    let call = call.takes(&[Binary, Binary, Text])?;
    let chosen = ALGORITHM.call(vec![call.operand(2)], Int).simplified();
    Expr::once(call.operand(0), |key| {
        Expr::once(call.operand(1), |message| {
            if let Some(index) = chosen.as_integer() {
                return DIGESTS[index as usize].hmac(call.environment, &key, &message);
            }
            Expr::once(chosen, |chosen| {
                let mut branches = Vec::new();
                for (index, digest) in (0..).zip(&DIGESTS) {
                    let code = digest.hmac(call.environment, &key, &message)?;
                    branches.push((chosen.clone().equals(Expr::int(index)), code));
                }
                Ok(Expr::Case(branches, Box::new(Expr::null(Binary))))
            })
        })
    })
}

/// The name's hyphen may be left out.
fn algorithm(row: &Row) -> Result<i64> {
    let name = row.text(0).to_ascii_uppercase();
    let has_name = |digest: &Digest| digest.name == name || digest.name.replace('-', "") == name;
    match DIGESTS.iter().position(has_name) {
        Some(index) => Ok(index as i64),
        None => bail!(
            "INVALID_PARAMETER_VALUE.HMAC_ALGORITHM",
            "The algorithm of `hmac` must be one of {}, not '{name}'.",
            DIGESTS.map(|digest| digest.name).join(", ")
        ),
    }
}

fn padded_key(row: &Row) -> Result<Vec<u8>> {
    if row.bytes(0).is_empty() {
        bail!(
            "INVALID_PARAMETER_VALUE.HMAC_CRYPTO_ERROR",
            "The key of `hmac` cannot be empty."
        );
    }
    let pad = row.int(2) as u8;
    let mut key = row.bytes(0).to_vec();
    key.resize(row.int(1) as usize, 0);
    Ok(key.into_iter().map(|byte| byte ^ pad).collect())
}
