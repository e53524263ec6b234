package servers_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

func TestMatrixAStockServerPassesAndAnswers(t *testing.T) {
	t.Parallel()
	b := start(t, testbed.MySQLOptions{Stock: true, GTID: true})
	b.exec("CREATE DATABASE d; CREATE TABLE d.t (v INT); CREATE VIEW d.v AS SELECT 1; FLUSH BINARY LOGS; INSERT INTO d.t VALUES (1)")
	b.expect()
	b.expectPrimary(true)
	server := b.connect()
	if server.MariaDB() != (b.Flavour == testbed.MariaDB) || !server.HasGTIDs() || server.FullMetadata() || server.Managed() != "" || server.ID() == "" {
		t.Errorf("the server is described as %+v", server)
	}

	end, err := server.End()
	must(t, err)
	files, err := server.Files()
	must(t, err)
	if len(files) != 2 || files[1] != (mysql.File{Name: end.File, Size: end.Offset}) {
		t.Errorf("the files are %v and end at %v", files, end)
	}
	for _, file := range files {
		if info, err := os.Stat(b.BinlogPath(file.Name)); err != nil || uint64(info.Size()) != file.Size {
			t.Errorf("%v is not what is on disk: %v", file, err)
		}
	}
	want, err := b.Executed(t.Context())
	must(t, err)
	if got, err := server.Executed(); got != want || !strings.HasSuffix(got, "-4") || err != nil {
		t.Errorf("Executed = %q, %v; want %q", got, err, want)
	}
	before := change.MicrosOf(time.Now())
	if now, err := server.Clock(); now < before || now > change.MicrosOf(time.Now()) || err != nil {
		t.Errorf("Clock = %d, %v; asked at %d", now, err, before)
	}
	tables, err := server.Tables()
	must(t, err)
	if tables = slices.DeleteFunc(tables, func(n change.Name) bool { return n.Database != "d" }); len(tables) != 1 {
		t.Errorf("the tables are %v", tables)
	}

	b.exec("SET GLOBAL binlog_expire_logs_seconds = 3600; SET GLOBAL binlog_format = 'MIXED'; SET GLOBAL binlog_row_image = 'NOBLOB'")
	expectRetention(t, server, time.Hour)
	b.cure("fail: binlog_format is 'MIXED'", "warn: binlog_row_image is 'NOBLOB'", "warn: binary logs expire after 1h")
	expectRetention(t, server, 7*24*time.Hour)
	if b.Flavour == testbed.MariaDB {
		b.exec("CREATE SEQUENCE d.s; CREATE TABLE d.h (v INT) WITH SYSTEM VERSIONING")
		b.expect("warn: system-versioned...d.h", "warn: sequences...d.s")
	} else {
		b.exec("SET GLOBAL binlog_expire_logs_auto_purge = OFF")
		expectRetention(t, server, 0)
	}
}

func expectRetention(t *testing.T, server *mysql.Server, want time.Duration) {
	t.Helper()
	if got, err := server.Retention(); got != want || err != nil {
		t.Errorf("Retention = %v, %v; want %v", got, err, want)
	}
}

func TestMatrixAServerWithoutALogOrGTIDs(t *testing.T) {
	t.Parallel()
	b := start(t, testbed.MySQLOptions{Stock: true})
	b.expect()
	if b.url = b.SourceURL() + ",localhost:1"; b.Flavour == testbed.MariaDB { // only the first is dialled
		b.expect()
	} else {
		b.expect("fail: the source has several addresses...gtid_mode = ON")
	}
	b.url = b.SourceURL()
	must(t, b.Restart(t.Context(), "--skip-log-bin", "--binlog-format=MIXED"))
	b.expect("fail: log_bin is OFF...my.cnf", "fail: binlog_format")
}

func TestMatrixGrantsAndTheirRemedies(t *testing.T) {
	t.Parallel()
	b := start(t, testbed.MySQLOptions{Stock: true})
	b.exec("CREATE DATABASE d; CREATE TABLE d.t (v INT); CREATE TABLE d.u (v INT); CREATE USER 'we`ak' IDENTIFIED BY 'x', roled IDENTIFIED BY 'x'")
	b.url, b.include = "mysql://we`ak:x@"+b.Addr, []string{"d.*"}
	monitors := []string{"fail: ...lacks REPLICATION CLIENT"}
	if b.Flavour == testbed.MariaDB {
		monitors = []string{"fail: ...lacks BINLOG MONITOR", "fail: ...lacks SLAVE MONITOR"}
	}
	const partial = "warn: the account lacks SELECT on *.*"
	found := b.expect(append([]string{"warn: ...matches no table", "fail: ...lacks REPLICATION SLAVE", partial, `fail: ...SELECT on the tables that "d.*"`}, monitors...)...)
	for _, finding := range found {
		if !strings.Contains(finding.Fix, "SELECT") && !finding.Warning {
			b.exec(finding.Fix)
		}
	}
	b.exec("GRANT SELECT ON d.t TO 'we`ak'")
	b.expect(partial, `warn: ...some tables that "d.*" could match`)
	b.exec("GRANT INSERT ON d.u TO 'we`ak'")
	b.expect(partial, "fail: ...lacks SELECT on d.u")
	b.exec("SET GLOBAL binlog_row_metadata = FULL")
	b.expect(partial)
	b.exec("SET GLOBAL binlog_row_metadata = MINIMAL; GRANT SELECT ON d.* TO 'we`ak'; SET GLOBAL sql_mode = 'ANSI'")
	b.expect(partial)
	b.include = nil
	b.cure(partial, "fail: ...all databases")

	b.exec("CREATE ROLE r; GRANT ALL ON *.* TO r; GRANT r TO roled")
	if b.Flavour == testbed.MariaDB {
		b.exec("SET DEFAULT ROLE r FOR roled")
	} else {
		b.exec("SET DEFAULT ROLE r TO roled")
	}
	b.url = "mysql://roled:x@" + b.Addr
	b.expect()
}

func TestMatrixCascadingKeysAreSeenWithSelectAlone(t *testing.T) {
	t.Parallel()
	b := start(t, testbed.MySQLOptions{Stock: true})
	b.exec(strings.ReplaceAll(`CREATE DATABASE d; CREATE DATABASE "e.f"; CREATE TABLE d.p (a INT, b INT, PRIMARY KEY (a, b), UNIQUE (b));
		CREATE TABLE "e.f"."c""1" (x INT, "y) ON DELETE CASCADE" INT, z INT,
			CONSTRAINT "k""1" FOREIGN KEY (z, x) REFERENCES d.p (a, b) ON UPDATE CASCADE ON DELETE SET NULL,
			CONSTRAINT k2 FOREIGN KEY ("y) ON DELETE CASCADE") REFERENCES d.p (b));
		CREATE TABLE d.c (x INT, FOREIGN KEY (x) REFERENCES p (b) ON DELETE CASCADE);
		CREATE TABLE d.C (x INT, CONSTRAINT k3 FOREIGN KEY (x) REFERENCES p (b) ON DELETE NO ACTION ON UPDATE SET NULL);
		SET GLOBAL sql_mode = 'ANSI'`, `"`, "`"))
	got, err := b.connect().CascadingKeys()
	must(t, err)
	slices.SortFunc(got, func(a, b mysql.ForeignKey) int { return a.Child.Compare(b.Child) })
	parent := change.Name{Database: "d", Table: "p"}
	want := []mysql.ForeignKey{
		{Parent: parent, Child: change.Name{Database: "d", Table: "C"}, ParentColumns: []string{"b"}, ChildColumns: []string{"x"}, UpdatesChild: true},
		{Parent: parent, Child: change.Name{Database: "d", Table: "c"}, ParentColumns: []string{"b"}, ChildColumns: []string{"x"}, DeletesChild: true},
		{
			Parent: parent, Child: change.Name{Database: "e.f", Table: "c`1"}, ParentColumns: []string{"a", "b"}, ChildColumns: []string{"z", "x"},
			ClearsChild: true, UpdatesChild: true,
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
