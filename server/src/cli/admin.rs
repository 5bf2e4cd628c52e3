//! The `invite`, `delete` and `copy-store` commands.

use super::{
    output::{self, note},
    setup::open,
};
use domain::{
    Result,
    api::people::{CredentialKind, Person, UserRole},
    error::Context,
    humanize::pluralize,
};
use store::{Grant, Store};

#[derive(clap::Args)]
pub struct Invite {
    /// The name of a new person, or of one who can no longer sign in
    name: String,
    /// The person's role [default: their current role, or editor]
    #[arg(long, value_parser = ["viewer", "editor", "owner"])]
    role: Option<String>,
}

pub async fn invite(Invite { name, role }: Invite) -> Result<()> {
    let services = open().await?;
    let (store, role) = (services.store(), serde_json::from_value::<Option<UserRole>>(role.into()).or_input("--role")?);
    let known =
        store.people().await?.into_iter().find(|person| person.name.to_lowercase() == name.trim().to_lowercase());
    let person = match (known, role) {
        (None, _) => store.add_person(&name, role.unwrap_or(UserRole::Editor)).await?,
        (Some(person), Some(role)) if role != person.role => {
            store.set_role(&person.id, Some(role)).await.map(|()| Person { role, ..person })?
        }
        (Some(person), _) => person,
    };
    note(format!(
        "Put this after the server's address. It signs {} in as {}, once, within 7 days:",
        person.name,
        person.role.name()
    ));
    output::print(store.issue_credential(&person, Grant::Invitation(None)).await?.path.unwrap_or_default())
}

/// Returns a sign-in link for the owner, until an owner has signed in. Each call revokes the previous link.
pub async fn first_invitation(store: &Store) -> Result<Option<String>> {
    let owners: Vec<Person> =
        store.people().await?.into_iter().filter(|person| person.role == UserRole::Owner).collect();
    let owner = match owners.first() {
        _ if owners.iter().any(|owner| owner.has_joined) => return Ok(None),
        Some(owner) => owner.clone(),
        None => store.add_person("Owner", UserRole::Owner).await?,
    };
    for earlier in
        store.credentials().await?.iter().filter(|link| link.kind == CredentialKind::Invitation && link.person == owner)
    {
        store.revoke_credential(&earlier.id).await?;
    }
    Ok(store.issue_credential(&owner, Grant::Invitation(None)).await?.path)
}

pub async fn delete(id: &str, is_sure: bool) -> Result<()> {
    let services = open().await?;
    let run = services.runs.get(id).await?;
    let question = format!("Delete \"{}\", with {}?", run.labels.name, pluralize(run.progress.done, "trace"));
    if !is_sure && !output::ask(&question)? {
        return Ok(());
    }
    services.runs.delete(id).await.map(|_| note(format!("Deleted. `throughline restore {id}` undoes this.")))
}

pub async fn copy_store() -> Result<()> {
    let counts = open().await?.admin.copy_store().await?;
    counts.iter().try_for_each(|(table, rows)| output::print(format!("{table}: {}", pluralize(*rows, "row"))))?;
    note("Copied. The SQLite file is still there, and is not used while THROUGHLINE_DATABASE_URL is set.");
    Ok(())
}
