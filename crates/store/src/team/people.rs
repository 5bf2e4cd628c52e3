//! The people who may sign in.

use crate::{Store, db::sql::commit, from_name, new_id};
use domain::{
    Error, Result,
    api::people::{Credential, CredentialKind, Person, UserRole, validate_line},
};

pub(crate) type Row = (String, String, String, i64);

pub(crate) fn person((id, name, role, has_joined): Row) -> Result<Person> {
    Ok(Person { id, name, role: from_name(role)?, has_joined: has_joined == 1 })
}

impl Store {
    /// Everyone, in the order in which they were added.
    pub async fn people(&self) -> Result<Vec<Person>> {
        let query = sql!("SELECT id, name, role, has_joined FROM people ORDER BY created, id");
        query.rows(&self.readers).await?.into_iter().map(person).collect()
    }

    pub async fn person(&self, id: &str) -> Result<Person> {
        let person = self.people().await?.into_iter().find(|person| person.id == id);
        person.ok_or_else(|| Error::NotFound("there is no such person; the People page lists them".into()))
    }

    pub async fn add_person(&self, name: &str, role: UserRole) -> Result<Person> {
        let person = Person { id: new_id()?, name: self.check_name(name, "").await?, role, has_joined: false };
        let text = "INSERT INTO people (id, name, role, created) VALUES ($1, $2, $3, $4)";
        sql!(text, person.id, person.name, role.name(), self.now()).run(&self.writer).await.map(|_| person)
    }

    /// Returns the tidied name, or fails if anyone other than `person_id` has it or has had it. Names are unique
    /// because comments and labels are signed by name.
    pub async fn check_name(&self, name: &str, person_id: &str) -> Result<String> {
        let name = validate_line("a name", name, 80)?;
        if self.is_name_taken(&name, person_id).await? {
            return Err(Error::Input(format!("somebody here is or was called {name}; choose another name")));
        }
        Ok(name)
    }

    /// Whether a present or former member other than `person_id` has used this name, in any letter case.
    pub async fn is_name_taken(&self, name: &str, person_id: &str) -> Result<bool> {
        let query = sql!("SELECT id, name FROM people UNION SELECT person, name FROM used_names");
        let names: Vec<(String, String)> = query.rows(&self.readers).await?;
        let users = || names.iter().filter(|(_, used)| used.to_lowercase() == name.trim().to_lowercase());
        // Before names were reserved, a member could take a removed member's name. They keep it.
        Ok(users().any(|(id, _)| id != person_id) && users().all(|(id, _)| id != person_id))
    }

    /// Whether this is the last way in for the owners: the only session of any owner.
    pub async fn is_last_owner_session(&self, credential: &Credential) -> Result<bool> {
        let is_owner_session =
            |other: &Credential| other.kind == CredentialKind::Session && other.person.role == UserRole::Owner;
        let mut others = self.credentials().await?.into_iter().filter(|other| other.id != credential.id);
        Ok(is_owner_session(credential) && !others.any(|other| is_owner_session(&other)))
    }

    /// Records that a person has accepted their invitation, under the name that they chose.
    pub async fn mark_joined(&self, id: &str, name: &str) -> Result<Person> {
        sql!("UPDATE people SET name = $2, has_joined = 1 WHERE id = $1", id, name).run(&self.writer).await?;
        sql!("INSERT INTO used_names (person, name) VALUES ($1, $2) ON CONFLICT DO NOTHING", id, name)
            .run(&self.writer)
            .await?;
        self.person(id).await
    }

    /// Changes a person's role. `None` removes the person, with all of their credentials and every link that they made.
    pub async fn set_role(&self, id: &str, role: Option<UserRole>) -> Result<()> {
        self.person(id).await?;
        let mut transaction = self.begin().await?;
        // Lock the owners' rows, so that two owners cannot remove each other at the same moment.
        sql!("UPDATE people SET role = role WHERE role = 'owner'").run(&mut transaction).await?;
        let change = match role {
            Some(role) => sql!("UPDATE people SET role = $2 WHERE id = $1", id, role.name()),
            None => sql!("DELETE FROM people WHERE id = $1", id),
        };
        change.run(&mut transaction).await?;
        sql!("DELETE FROM credentials WHERE issuer IN (SELECT id FROM people WHERE role != 'owner')")
            .run(&mut transaction)
            .await?;
        let owners = sql!("SELECT COUNT(*) FROM people WHERE role = 'owner' AND has_joined = 1");
        if owners.count(&mut transaction).await? == 0 {
            return Err(Error::Input("that would leave no owner; make somebody else an owner first".into()));
        }
        commit(transaction).await
    }
}
