//! CREATE, DROP and REFRESH FUNCTION.

use super::{Command, Reply, refuse_system};
use crate::base::error::{Error, Result, bail, error};
use crate::base::schema::Name;
use crate::catalog::{SqlFunction, TableName, session_name};
use crate::frontend::binder::Binder;
use crate::frontend::sql::{CreateFunction, FunctionStatement, IfExists};
use crate::functions::Definition;

impl Command<'_> {
    pub(super) fn run_function_statement(&mut self, statement: FunctionStatement) -> Result<Reply> {
        match statement {
            FunctionStatement::Describe { name, extended } => {
                return self.describe_function(&name, extended);
            }
            FunctionStatement::Create(create) => self.create_function(*create)?,
            FunctionStatement::Drop {
                name,
                temporary: true,
                if_exists,
            } => {
                let own_name = temporary_name(&name)?.name;
                let dropped = self.state.resolver.temporary_functions.remove(&own_name);
                if dropped.is_none() && !if_exists {
                    return Err(not_found(&name));
                }
            }
            FunctionStatement::Drop {
                name, if_exists, ..
            } => self.drop_function(&name, if_exists)?,
            // Each statement reads a definition afresh, so there is nothing to forget.
            FunctionStatement::Refresh(name) => {
                self.require_permanent(&name, "REFRESH")?;
                let resolver = self.resolver();
                let found = resolver.permanent_function(&name, &self.state.database)?;
                found.ok_or_else(|| not_found(&name))?;
            }
        }
        Ok(Reply::nothing())
    }

    fn create_function(&mut self, create: CreateFunction) -> Result<()> {
        let if_exists = create.if_exists;
        let name = if create.temporary {
            temporary_name(&create.name)?
        } else {
            self.permanent_name(&create.name)?
        };
        let mut binder = Binder::new(&self.state.resolver, self.environment.clone());
        let function = binder.define_function(name.clone(), create)?;
        self.notices.extend(binder.notices);

        if function.is_temporary() {
            let functions = &mut self.state.resolver.temporary_functions;
            if may_save(functions.get(&name.name), if_exists)? {
                functions.insert(name.name.clone(), function);
            }
        } else {
            function.body.require_lasting("function", &name)?;
            self.resolver().change(&name.catalog, |change| {
                if may_save(change.function(&name)?.as_ref(), if_exists)? {
                    change.save_function(&function)?;
                }
                Ok(())
            })?;
        }

        if Definition::is_built_in(&name.name) {
            let qualifier = match name.namespace.as_str() {
                "" => "session",
                database => database,
            };
            self.notices.push(format!(
                "`{0}` calls the built-in function of that name. Call this one as {qualifier}.{0}.",
                name.name
            ));
        }
        Ok(())
    }

    fn drop_function(&self, name: &Name, if_exists: bool) -> Result<()> {
        self.require_permanent(name, "DROP")?;
        let resolver = self.resolver();
        // A change would create the warehouse, even where there is nothing to drop.
        let was_there = match resolver.permanent_function(name, &self.state.database)? {
            Some(SqlFunction { name, .. }) => {
                resolver.change(&name.catalog, |change| change.drop_function(&name))?
            }
            None => false,
        };
        if !was_there && !if_exists {
            return Err(not_found(name));
        }
        Ok(())
    }

    fn permanent_name(&self, name: &Name) -> Result<TableName> {
        let name = self.resolver().table_name(name, &self.state.database)?;
        refuse_system(&name.namespace)?;
        self.resolver().database(&name.database())?;
        Ok(name)
    }

    /// Refuses a name that calls a built-in or a temporary function, since it is in doubt whether
    /// the statement with this `verb` means that one.
    fn require_permanent(&self, name: &Name, verb: &str) -> Result<()> {
        if matches!(&name.0[..], [only] if Definition::is_built_in(only)) {
            bail!(
                "FORBIDDEN_OPERATION",
                "{name} is a built-in function. {verb} FUNCTION needs the database of a function \
                 of yours with that name."
            );
        }
        if self.resolver().temporary_function(name).is_some() {
            bail!(
                "EXPECT_PERSISTENT_FUNCTION_NOT_TEMP",
                "{name} is a temporary function, and {verb} FUNCTION takes a permanent one."
            );
        }
        Ok(())
    }
}

fn temporary_name(name: &Name) -> Result<TableName> {
    match session_name(&name.0) {
        Some(own_name) => Ok(TableName::temporary(&own_name)),
        None => bail!(
            "INVALID_TEMP_OBJ_QUALIFIER",
            "{name} cannot be a temporary function, which only `session` or `system.session` may \
             qualify."
        ),
    }
}

/// Whether a new function is saved, where its name may be that of an `existing` one.
fn may_save(existing: Option<&SqlFunction>, if_exists: IfExists) -> Result<bool> {
    match (existing, if_exists) {
        (None, _) | (_, IfExists::Replace) => Ok(true),
        (_, IfExists::Keep) => Ok(false),
        (Some(function), IfExists::Fail) => bail!(
            "ROUTINE_ALREADY_EXISTS",
            "The function {} already exists.",
            function.name
        ),
    }
}

fn not_found(name: &Name) -> Error {
    error!("ROUTINE_NOT_FOUND", "There is no function {name}.")
}
