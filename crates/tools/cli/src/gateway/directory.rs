//! Asks the service which instances are attested.

use std::cmp::Reverse;
use std::thread;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail};
use ravelin_gateway::{Control, Instance};
use ravelin_service::api::{Contact, Role, State};
use ravelin_service::{Client, Error};

/// How often to ask while every tunnel is up, and otherwise.
const CALM: Duration = Duration::from_secs(1);
const EAGER: Duration = Duration::from_millis(250);

pub(super) struct Directory {
    client: Client,
    deployment: Option<String>,
}

impl Directory {
    /// Refuses a credential that can never work. A service that is away is waited for later.
    pub(super) fn new(client: Client) -> Result<Self> {
        let deployment = match client.whoami() {
            Ok(own) if own.grant.role == Role::Gateway => own.grant.deployment,
            Ok(own) => bail!(
                "`{}` has the role {}: make a gateway's credential with `ravelin ctl credential create`",
                own.grant.name,
                own.grant.role
            ),
            Err(Error::Unavailable(_)) => None,
            Err(error) => return Err(error).into_diagnostic(),
        };
        Ok(Self { client, deployment })
    }

    /// Keeps `control` informed for as long as the process runs.
    pub(super) fn follow(mut self, control: &Control) {
        let mut last_problem = None;
        loop {
            let problem = self.refresh(control);
            if problem != last_problem {
                match &problem {
                    Some(problem) => tracing::warn!("{problem}"),
                    None => tracing::info!("the service names an attested instance"),
                }
                last_problem = problem;
            }
            let tunnels = control.statistics().instances;
            let is_calm = !tunnels.is_empty() && tunnels.iter().all(|it| it.instance.is_some());
            thread::sleep(if is_calm { CALM } else { EAGER });
        }
    }

    /// Gives what is amiss, if anything is.
    fn refresh(&mut self, control: &Control) -> Option<String> {
        let mut contacts = || {
            if self.deployment.is_none() {
                self.deployment = self.client.whoami()?.grant.deployment;
            }
            self.client
                .contacts(self.deployment.as_deref().unwrap_or_default())
        };
        match contacts() {
            Ok(mut contacts) => {
                contacts.retain(|contact| contact.state != State::CutOff);
                // A gateway dials only so many, and an instance that is down may be long gone.
                contacts
                    .sort_by_key(|contact| (!contact.state.is_connected(), Reverse(contact.since)));
                let instances: Vec<_> = contacts.into_iter().map(instance).collect();
                let problem = instances.is_empty().then(|| {
                    "the deployment has no attested instance: see `ravelin ctl status`".into()
                });
                control.trust(instances);
                problem
            }
            Err(error @ (Error::Forbidden(_) | Error::NotFound(_))) => {
                control.trust(Vec::new());
                Some(format!("the service refuses this gateway: {error}"))
            }
            Err(error) => Some(format!("going on with what the service last said: {error}")),
        }
    }
}

fn instance(contact: Contact) -> Instance {
    let mut instance = Instance::from(contact.key);
    instance.name = contact.slot.unwrap_or(contact.id);
    (instance.address, instance.draining) = (contact.address, contact.draining);
    instance
}
