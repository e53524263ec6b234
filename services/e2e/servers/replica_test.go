package servers_test

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func (b *bench) awaitPrimary(want bool) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	server := b.connect()
	must(b.t, b.Await(ctx, func(context.Context) error {
		if got, err := server.IsPrimary(); got != want || err != nil {
			return errors.Join(fmt.Errorf("IsPrimary is still %v", got), err)
		}
		return nil
	}))
}

func TestMatrixAPromotedReplicaIsPrimaryOnceItsChannelIsGone(t *testing.T) {
	t.Parallel()
	primary := start(t, testbed.MySQLOptions{GTID: true})
	b := start(t, testbed.MySQLOptions{GTID: true, Args: []string{"--log-slave-updates=OFF", "--replicate-wild-ignore-table=d.hid%"}})
	if b.connect().ID() == primary.connect().ID() {
		t.Error("two servers have one ID")
	}
	must(t, b.ReplicateFrom(t.Context(), primary.MySQL))
	primary.exec("CREATE DATABASE d; CREATE TABLE d.t (v INT)")
	must(t, b.CatchUp(t.Context(), primary.MySQL))
	b.expectPrimary(false)
	b.exec("CREATE TABLE d.hidden (v INT)")
	b.expect("fail: ...does not log what it replicates..._updates = ON", "fail: ...filters leave out d.hidden")

	must(t, b.Restart(t.Context(), "--log-slave-updates=ON"))
	b.include = []string{"d.t"}
	b.exec("STOP REPLICA; SET GLOBAL read_only = ON")
	b.expect()
	b.exec("SET GLOBAL read_only = OFF")
	b.expectPrimary(false)
	b.cure("warn: ...idle replication channel from 127.0.0.1...RESET REPLICA ALL")
	b.expectPrimary(true)

	if b.Flavour == testbed.MariaDB {
		b.exec(fmt.Sprintf("CHANGE MASTER 'old one' TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d", primary.Port))
	} else {
		b.exec(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d FOR CHANNEL 'old one'", primary.Port))
	}
	b.expectPrimary(false)
	b.cure("warn: ...'old one'")
	b.expectPrimary(true)
	b.exec("SET GLOBAL read_only = ON")
	b.expectPrimary(false)
}

func TestMatrixOnlyAGroupsSinglePrimaryWithAMajorityIsPrimary(t *testing.T) {
	if !testbed.InMatrix() || testbed.DefaultFlavour() == testbed.MariaDB {
		t.Skip("Group Replication is slow to start, and only MySQL has it")
	}
	t.Parallel()
	var seed string
	join := func(bootstrap string) *bench {
		addr, err := testbed.FreeAddr()
		must(t, err)
		if seed == "" {
			seed = addr
		}
		b := start(t, testbed.MySQLOptions{GTID: true, Args: []string{"--report-host=127.0.0.1"}})
		b.exec("INSTALL PLUGIN group_replication SONAME 'group_replication.so'")
		b.expectPrimary(true)
		b.exec(fmt.Sprintf(`SET GLOBAL group_replication_group_name = '00000000-0000-0000-0000-000000000001',
			GLOBAL group_replication_local_address = '%s', GLOBAL group_replication_group_seeds = '%s',
			GLOBAL group_replication_ip_allowlist = '127.0.0.1', GLOBAL group_replication_bootstrap_group = %s,
			GLOBAL group_replication_recovery_get_public_key = ON`, addr, seed, bootstrap))
		b.expectPrimary(false)
		b.expect("warn: ...not online in")
		return b
	}
	first, second := join("ON"), join("OFF")
	for _, b := range []*bench{first, second} {
		b.exec(fmt.Sprintf("START GROUP_REPLICATION USER = '%s', PASSWORD = '%s'", testbed.CaptureUser, first.CapturePassword))
	}
	first.awaitPrimary(true)
	first.expect()
	must(t, second.Await(t.Context(), func(ctx context.Context) error {
		var online int
		return second.DB.QueryRowContext(ctx, `SELECT 1 FROM performance_schema.replication_group_members
			HAVING SUM(MEMBER_STATE = 'ONLINE') = 2`).Scan(&online)
	}))
	second.expectPrimary(false)
	second.expect()

	first.exec("SELECT group_replication_switch_to_multi_primary_mode()")
	first.expectPrimary(false)
	second.expect("warn: other members...may take writes")
	first.exec("SELECT group_replication_switch_to_single_primary_mode('" + second.connect().ID() + "')")
	second.awaitPrimary(true)
	first.expectPrimary(false)

	must(t, first.Signal(syscall.SIGSTOP))
	second.awaitPrimary(false)
	second.expect("warn: ...cannot reach a majority")
}
