//! A switchover that cannot finish puts everything back.

use super::support::*;

#[track_caller]
fn assert_unchanged(source: &OdrazNode, standby: &Standby) {
    write(&source.bootstrap(), &[], TOPIC).unwrap();
    standby.assert_exact(TOPIC, 1);
    assert_eq!(source.cli(&["mirror", "list", "--json"]).success().trim(), "[]");
}

fn await_end(standby: &OdrazNode) {
    assert_becomes(None, || {
        let output = standby.cli(&["mirror", "describe"]);
        Some(output.stdout + &output.stderr).filter(|text| text.contains("switchover"))
    });
}

#[test]
fn after_a_timeout_a_signal_or_a_pause() -> Outcome {
    let (source, standby, open) = blocked_pair();
    let late = switchover(&standby, &["--all", "--timeout", "2s"]);
    assert_fails(&late, 1, &["nothing has changed", "did not finish in time"]);
    assert_unchanged(&source, &standby);

    let mut held = Held::begin(&standby);
    assert_mentions(&write(&source.bootstrap(), &[], TOPIC).unwrap_err().0, &["a switchover moves it"]);
    let admin = java().admin(&source.bootstrap(), &[]);
    assert!(admin.grow_topic(TOPIC, 2).is_err() && admin.delete_topic(TOPIC).is_err());
    assert_status_comes_to_mention(&standby, &["switchover", "orders-0 has an open transaction"]);
    held.command.terminate();
    held.assert_ends(1, &["nothing has changed", "interrupted"]);
    assert_unchanged(&source, &standby);

    let held = Held::begin(&standby);
    standby.steer("pause", TOPIC);
    held.assert_ends(1, &["nothing has changed", "orders is paused"]);
    assert_fails(&switchover(&standby, &["--all"]), 1, &["odraz mirror resume"]);
    standby.steer("resume", TOPIC);
    assert_unchanged(&source, &standby);

    open.commit()?;
    assert_eq!(switch(&standby, &["--all"])["changed"], true);
    Ok(())
}

#[test]
#[ignore = "waits out a lease"]
fn after_the_command_and_both_nodes_are_killed() {
    let (mut source, mut standby, _open) = blocked_pair();
    Held::begin(&standby).command.kill();
    source.kill();
    standby.restart();
    assert_status_comes_to_mention(&standby, &["being undone", "may still be fenced", "cannot be reached"]);
    assert_fails(&switchover(&standby, &["--all"]), 1, &["has not ended"]);
    source.restart();
    await_end(&standby);
    assert_unchanged(&source, &standby);
}

#[test]
fn forced_failover_needs_no_source_and_leaves_a_fence_that_its_operator_can_lift() -> Outcome {
    let (mut source, standby, _open) = blocked_pair();
    let held = Held::begin(&standby);
    source.kill();
    standby.steer("failover", TOPIC);
    held.assert_ends(1, &["has been failed over", "--lift-fence"]);
    write(&standby.bootstrap(), &[], TOPIC)?;
    await_end(&standby);
    standby.cli(&["mirror", "delete", MIRROR]).success();

    source.restart();
    assert_mentions(&write(&source.bootstrap(), &[], TOPIC).unwrap_err().0, &["--lift-fence"]);
    let other = Standby::start(&source.bootstrap(), TOPIC, &[]);
    assert_fails(&switchover(&other, &["--all"]), 1, &["has fenced orders"]);
    assert_mentions(
        &switchover(&source, &["--all", "--lift-fence"]).success(),
        &["Lifted the fence of orders"],
    );
    write(&source.bootstrap(), &[], TOPIC)?;
    Ok(())
}
