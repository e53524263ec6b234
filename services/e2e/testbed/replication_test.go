package testbed

import (
	"strings"
	"testing"
)

func TestMatrixReplicaFollowsAndIsPromoted(t *testing.T) {
	ctx := t.Context()
	primary, err := StartMySQL(ctx, MySQLOptions{Dir: t.TempDir(), Stock: true, GTID: true})
	must(t, err)
	defer primary.Close()
	replica, err := StartMySQL(ctx, MySQLOptions{Dir: t.TempDir(), GTID: true})
	must(t, err)
	defer replica.Close()
	if metadata := queryText(t, primary.DB, "SELECT @@binlog_row_metadata"); metadata == "FULL" {
		t.Error("the stock server has full row metadata")
	}
	if version := queryText(t, primary.DB, "SELECT LOWER(VERSION())"); !strings.Contains(version, string(primary.Flavour)) {
		t.Errorf("flavour %s runs version %s", primary.Flavour, version)
	}

	must(t, replica.ReplicateFrom(ctx, primary))
	must(t, primary.RunScript(ctx, strings.NewReader("CREATE DATABASE d; CREATE TABLE d.t (v INT); INSERT INTO d.t VALUES (1)")))
	must(t, replica.CatchUp(ctx, primary))
	want, err := primary.Executed(ctx)
	must(t, err)
	primary.Kill()
	must(t, replica.Promote(ctx))
	must(t, replica.PurgeLogs(ctx))
	if got, err := replica.Executed(ctx); got != want || got == "" || err != nil {
		t.Errorf("the replica has executed %q, %v; want %q", got, err, want)
	}
	must(t, replica.ResetLogs(ctx))
	if end, err := replica.LogEnd(ctx); end.File != "binlog.000001" || err != nil {
		t.Errorf("after a reset the log ends at %v, %v", end, err)
	}
}

func TestAnUnknownFlavourIsRefused(t *testing.T) {
	t.Setenv(flavourVariable, "5.7")
	if _, err := StartMySQL(t.Context(), MySQLOptions{Dir: t.TempDir()}); err == nil || !strings.Contains(err.Error(), flavourVariable) {
		t.Errorf("got %v", err)
	}
}
