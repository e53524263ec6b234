package servers_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

func TestMatrixRDSTablesAloneDoNotMakeAServerManaged(t *testing.T) {
	t.Parallel()
	b := start(t, testbed.MySQLOptions{Stock: true})
	must(t, b.DressAsRDS(t.Context()))
	b.expect()
}

func TestMatrixRetentionOnAServerDressedAsRDS(t *testing.T) {
	t.Parallel()
	b := start(t, testbed.MySQLOptions{Stock: true, Dir: filepath.Join(t.TempDir(), testbed.RDSFolder)})
	server := b.connect()
	if server.Managed() != mysql.RDS {
		t.Fatalf("Managed = %q", server.Managed())
	}
	expectRetention(t, server, 0)
	must(t, b.DressAsRDS(t.Context()))
	expectRetention(t, server, 5*time.Minute)
	b.cure("warn: 'binlog retention hours' is NULL...CALL mysql.rds_set_configuration('binlog retention hours', 168);")
	expectRetention(t, server, 168*time.Hour)
	b.exec("CALL mysql.rds_set_configuration('binlog retention hours', 2)")
	b.cure("warn: binary logs expire after 2h...rds_set_configuration")

	b.exec("CREATE USER narrow IDENTIFIED BY 'x'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow; SET GLOBAL binlog_row_metadata = FULL")
	if b.Flavour == testbed.MariaDB {
		b.exec("GRANT SLAVE MONITOR ON *.* TO narrow")
	}
	b.url = "mysql://narrow:x@" + b.Addr
	const partial = "warn: the account lacks SELECT on *.*"
	grant := b.expect(partial, "warn: the account cannot read...GRANT SELECT ON mysql.rds_configuration")[1].Fix
	expectRetention(t, b.connect(), 0)
	b.exec(grant)
	b.expect(partial)

	b.exec(strings.NewReplacer("GRANT", "REVOKE", " TO ", " FROM ").Replace(grant) + "GRANT EXECUTE ON PROCEDURE mysql.rds_show_configuration TO narrow")
	server = b.connect()
	expectRetention(t, server, 168*time.Hour)
	if _, err := server.End(); err != nil {
		t.Errorf("after a CALL: %v", err)
	}
	b.exec("SET GLOBAL binlog_format = 'MIXED'")
	b.expect("fail: binlog_format...DB parameter group", partial)
}
