//! Crashes, damaged files and a full disk.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use odraz_wire::Records;
use rand::Rng;

use crate::support::*;

#[test]
fn copy_stays_exact_through_kills_under_traffic() -> Outcome {
    survive_kills(6)
}

#[test]
#[ignore = "full matrix"]
fn copy_stays_exact_through_a_hundred_kills() -> Outcome {
    survive_kills(100)
}

fn survive_kills(kills: usize) -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("killed", 3, &[("segment.ms", "300")]);
    let traffic = java().producer(&kafka.bootstrap(), &[("linger.ms", "0")]).start_traffic(&topic, 3);
    let mut standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    for kill in 0..kills {
        traffic.wait_for_more(rand::rng().random_range(1..300));
        standby.kill();
        // Some kills fall into the recovery from the one before.
        if kill % 3 == 0 {
            let command = standby.serve_command();
            standby.launch(command);
            traffic.wait_for_more(rand::rng().random_range(0..30));
        }
        standby.restart();
    }
    let report = traffic.stop();
    standby.assert_exact(&topic, 3);
    let mut consumer = java().consumer(&standby.bootstrap(), &[]);
    consumer.assign(&topic, 0..3, Start::Earliest)?;
    report.assert_all_in(&consumer.read_to_end()?);
    Ok(())
}

fn edit_file(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) -> Outcome {
    let mut bytes = fs::read(path)?;
    edit(&mut bytes);
    Ok(fs::write(path, bytes)?)
}

#[test]
fn torn_tail_is_cut_and_copied_again() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "torn", 500);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let tears: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.truncate(bytes.len() - 17),
        |bytes| bytes.extend([0; 4096]),
        |bytes| bytes.extend_from_within(..100),
        Vec::clear,
    ];
    for (round, tear) in tears.into_iter().enumerate() {
        if round % 2 == 0 {
            assert!(standby.terminate().success());
        } else {
            standby.kill();
        }
        edit_file(segment_files(&standby.partition_dir(&topic, 0)).last().unwrap(), tear)?;
        produce(&kafka, &topic, 0, 0..10);
        standby.restart();
        standby.assert_exact(&topic, 1);
    }
    Ok(())
}

#[test]
fn lost_or_garbled_side_files_are_rebuilt_from_the_log() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("side-files", 1, &[]);
    let _open = write_transactions(&kafka, &topic)?;
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    // Nothing can be copied again, so the log alone must do.
    standby.pause_topic(&topic);
    let harms: [fn(&Path) -> std::io::Result<()>; 2] =
        [|path| fs::write(path, [0xa5; 70]), |path| fs::remove_file(path)];
    for harm in harms {
        assert!(standby.terminate().success());
        let dir = standby.partition_dir(&topic, 0);
        for entry in fs::read_dir(&dir)? {
            let path = entry?.path();
            if !segment_files(&dir).contains(&path) {
                harm(&path)?;
            }
        }
        standby.restart();
        assert_same_topic(&kafka.bootstrap(), &standby.bootstrap(), &topic, 1);
        let committed = read(&java(), &standby.bootstrap(), &topic, "read_committed", Start::Earliest)?;
        assert_eq!(offsets(&committed), [0, 1, 6, 7]);
    }
    Ok(())
}

#[test]
fn flipped_bit_is_never_served_but_reported_and_fetched_again() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "flipped", 1000);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let good = standby.batches(&topic);
    standby.pause_topic(&topic);
    assert!(standby.terminate().success());
    let (damaged, position) = (&good[2], good[0].bytes.len() + good[1].bytes.len() + 100);
    edit_file(&segment_files(&standby.partition_dir(&topic, 0))[0], |bytes| bytes[position] ^= 4)?;
    standby.restart();

    let mut copy = RawConnection::connect(&standby.bootstrap());
    for batch in &good {
        let reply = copy.fetch(&topic, 0, batch.header.base_offset, false)?;
        let (served, _) = split_batches(&Records::bytes(reply.records))?;
        assert!(served.iter().all(|batch| good.contains(batch)), "damaged bytes were served");
        assert_eq!(served.first(), Some(batch).filter(|batch| *batch != damaged));
        assert_eq!(reply.error_code == ErrorCode::NONE, batch != damaged);
    }
    let status = wait_until("the damage in the status", || {
        Some(standby.cli(&["mirror", "describe"]).stdout).filter(|status| status.contains("damaged"))
    });
    assert_mentions(&status, &[&topic, &damaged.header.base_offset.to_string()]);

    standby.steer("resume", &topic);
    standby.assert_exact(&topic, 1);
    assert_becomes(false, || standby.cli(&["mirror", "describe"]).stdout.contains("damaged"));
    assert!(standby.terminate().success());
    assert_same_batches(&good, &segment_batches(&standby.partition_dir(&topic, 0)));
    Ok(())
}

/// An 8 MiB file system over a node's data folder. It is mounted in a namespace that ends with this value.
pub struct SmallDisk {
    holder: Process,
    mount_point: PathBuf,
}

impl SmallDisk {
    pub fn mount(mount_point: PathBuf) -> Outcome<SmallDisk> {
        const SCRIPT: &str =
            r#"mount -t tmpfs -o size=8m tmpfs "$0" && echo is-mounted && exec sleep infinity"#;
        fs::create_dir_all(&mount_point)?;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", SCRIPT]).arg(&mount_point);
        let mut holder = Process::spawn(&mut command, &mount_point.with_extension("log"));
        holder.wait_for_log("is-mounted");
        Ok(SmallDisk { holder, mount_point })
    }

    pub fn start(&self, node: &mut OdrazNode) {
        let (serve, mut command) = (node.serve_command(), Command::new("nsenter"));
        command.args([
            "--user",
            "--mount",
            "--preserve-credentials",
            "--target",
            &self.holder.pid().to_string(),
        ]);
        command.arg(serve.get_program()).args(serve.get_args());
        node.launch(command);
        node.wait_until_ready();
    }

    pub fn ballast_path(&self) -> PathBuf {
        format!("/proc/{}/root{}/ballast", self.holder.pid(), self.mount_point.display()).into()
    }

    /// Takes all free space but `spared_bytes`.
    pub fn fill(&self, spared_bytes: u64) -> Outcome {
        let mut ballast = File::options().create(true).append(true).open(self.ballast_path())?;
        while ballast.write_all(&[1; 4096]).is_ok() {}
        Ok(ballast.set_len(ballast.metadata()?.len() - spared_bytes)?)
    }
}

#[test]
fn full_disk_is_reported_and_loses_nothing() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "full", 100);
    let mut node = OdrazNode::new(ODRAZ, &[]);
    let disk = SmallDisk::mount(node.data_dir())?;
    disk.start(&mut node);
    let mut standby = Standby::on(node, &kafka.bootstrap(), &topic, &[]);
    standby.assert_exact(&topic, 1);

    disk.fill(200 << 10)?;
    send(&kafka, &topic, &Record::generate(0, 100..1100, 1000));
    let source = fetch_all_batches(&kafka.bootstrap(), &topic, 0);
    let row = standby.row(&topic, |row| row.error_message.is_some());
    assert_mentions(&row.error_message.unwrap(), &["space"]);
    let held = standby.batches(&topic);
    assert!(held.last().unwrap().header.next_offset() >= 100 && held.len() < source.len());
    assert_same_batches(&source[..held.len()], &held);

    disk.fill(0)?;
    standby.kill();
    disk.start(&mut standby);
    assert_becomes(true, || standby.batches(&topic).starts_with(&held));

    fs::remove_file(disk.ballast_path())?;
    standby.assert_exact(&topic, 1);
    Ok(())
}
