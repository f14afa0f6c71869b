//! `ctl state`.

use ravelin_service::api::{Slot, Snapshot, StateSettings};
use serde_json::json;

use super::show::{duration, or_dash, relative, table};
use super::{Ctl, Result, Which};
use crate::render::count;
use crate::values::seconds;

#[derive(clap::Args)]
#[command(after_help = "\
An instance keeps state if its host gives it a file: ravelin run --state FILE

Examples:
  ravelin ctl state
  ravelin ctl state save
  ravelin ctl state set --every 10s --if-lost stop")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the settings, and each slot with its holder and its current snapshot (the default)
    #[command(alias = "list")]
    #[command(after_help = "Example:\n  ravelin ctl state show")]
    Show,
    /// Take a snapshot now, and wait until it is on disk
    #[command(after_help = "Example:\n  ravelin ctl state save -i 3fa9")]
    Save(Which),
    /// Change what is given
    #[command(after_help = "Example:\n  ravelin ctl state set --every 10s --if-lost stop")]
    Set {
        /// The time between snapshots; 0s for on request and at shutdown only [at first: 30s]
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        every: Option<u64>,
        /// Where a snapshot can be restored [at first: any-host]
        #[arg(long, value_name = "WHERE")]
        restore_on: Option<Place>,
        /// What an instance does if its file is missing or refused [at first: start-empty]
        #[arg(long, value_name = "ACTION")]
        if_lost: Option<Loss>,
        /// How long a holder may be silent before a standby can take over [at first: 5s]
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        silence: Option<u64>,
    },
    /// Retire a slot's snapshots, so that its next instance starts empty. Makes the slot if it is new
    #[command(after_help = "Example:\n  ravelin ctl state reset edge")]
    Reset {
        /// The slot
        slot: String,
    },
    /// Delete a slot that is no longer used. Its file can never be opened again
    #[command(after_help = "Example:\n  ravelin ctl state forget edge")]
    Forget {
        /// The slot
        slot: String,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Place {
    /// Any host and image that the policy admits
    AnyHost,
    /// The CPU that wrote it, and an image of the same signer
    SameCpu,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Loss {
    /// Forward, with empty tables
    StartEmpty,
    /// End, rather than forward without its state
    Stop,
}

#[derive(serde::Serialize)]
struct Overview {
    settings: StateSettings,
    slots: Vec<Slot>,
}

impl Ctl {
    pub(super) fn state(&self, args: Args) -> Result {
        let name = self.deployment()?;
        match args.command.unwrap_or(Command::Show) {
            Command::Show => {
                let settings = self.client.deployment(&name)?.settings.state;
                let slots = self.client.slots(&name)?;
                self.show(&Overview { settings, slots }, |it| {
                    format!("{}\n{}", describe(&it.settings), slots_table(&it.slots))
                })
            }
            Command::Save(which) => {
                self.show_answers(&self.ask(&which, |it| it.save_state())?, saved)
            }
            Command::Set {
                every,
                restore_on,
                if_lost,
                silence,
            } => {
                let mut settings = self.client.deployment(&name)?.settings;
                let state = &mut settings.state;
                state.save_seconds = every.unwrap_or(state.save_seconds);
                state.silence_seconds = silence.unwrap_or(state.silence_seconds);
                state.bind_to_cpu = restore_on.map_or(state.bind_to_cpu, |it| it == Place::SameCpu);
                state.required = if_lost.map_or(state.required, |it| it == Loss::Stop);
                let changed = self.client.set_deployment(&name, &settings, false)?;
                self.show(&changed.settings.state, describe)
            }
            Command::Reset { slot } => {
                self.client.reset_slot(&name, &slot)?;
                self.done(
                    json!({ "slot": slot }),
                    &format!("Slot `{slot}` starts empty."),
                )
            }
            Command::Forget { slot } => {
                self.client.forget_slot(&name, &slot)?;
                self.done(json!({ "slot": slot }), &format!("Forgot slot `{slot}`."))
            }
        }
    }
}

fn describe(settings: &StateSettings) -> String {
    let when = match settings.save_seconds {
        0 => "on request".into(),
        seconds => format!("every {}", duration(seconds)),
    };
    let place = match settings.bind_to_cpu {
        true => "the same CPU",
        false => "any host",
    };
    let loss = match settings.required {
        true => "stops",
        false => "starts empty",
    };
    format!(
        "Saved {when} and at shutdown, for {place}. An instance that has lost its state {loss}.\n\
         A holder that is silent for {} counts as gone.",
        duration(settings.silence_seconds)
    )
}

fn slots_table(slots: &[Slot]) -> String {
    if slots.is_empty() {
        return "No slot yet: give `ravelin run` --state FILE.".into();
    }
    let row = |slot: &Slot| {
        let current = slot.current.as_ref();
        [
            slot.name.clone(),
            or_dash(slot.holder.as_ref()),
            or_dash(current.map(|it| it.number)),
            or_dash(current.map(|it| relative(it.taken))),
            or_dash(current.and_then(|it| it.records).map(count)),
            or_dash(current.and_then(|it| it.bytes).map(indicatif::HumanBytes)),
            or_dash(Some(slot.standbys.join(" ")).filter(|ids| !ids.is_empty())),
        ]
    };
    let headings = [
        "SLOT",
        "HOLDER",
        ">SNAPSHOT",
        "TAKEN",
        ">RECORDS",
        ">SIZE",
        "STANDBYS",
    ];
    table(headings, slots.iter().map(row))
}

fn saved(snapshot: &Snapshot) -> String {
    let longest = snapshot.longest_step_microseconds.map(|it| it as f64 / 1e3);
    format!(
        "Saved snapshot {}: {} records, {}. The longest step took {} ms.",
        snapshot.number,
        or_dash(snapshot.records.map(count)),
        or_dash(snapshot.bytes.map(indicatif::HumanBytes)),
        or_dash(longest.map(|it| format!("{it:.1}"))),
    )
}
