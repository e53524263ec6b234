package testbed

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strconv"
)

// LogPosition is a place in a server's binlog.
type LogPosition struct {
	File   string
	Offset uint64
}

// LogEnd returns where the next event will be written.
func (m *MySQL) LogEnd(ctx context.Context) (LogPosition, error) {
	query := "SHOW BINARY LOG STATUS"
	if m.Flavour == MySQL80 || m.Flavour == MariaDB {
		query = "SHOW MASTER STATUS"
	}
	end := LogPosition{}
	var ignored sql.NullString
	columns := []any{&end.File, &end.Offset, &ignored, &ignored}
	if m.Flavour != MariaDB {
		columns = append(columns, &ignored)
	}
	err := m.DB.QueryRowContext(ctx, query).Scan(columns...)
	return end, err
}

// Executed returns the GTIDs of all that the server has logged, in its own notation.
func (m *MySQL) Executed(ctx context.Context) (string, error) {
	query := "SELECT @@gtid_executed"
	if m.Flavour == MariaDB {
		query = "SELECT @@gtid_binlog_pos"
	}
	var executed string
	err := m.DB.QueryRowContext(ctx, query).Scan(&executed)
	return executed, err
}

// ResetLogs deletes every binlog file and forgets every GTID.
func (m *MySQL) ResetLogs(ctx context.Context) error {
	if m.Flavour == MySQL80 || m.Flavour == MariaDB {
		return m.exec(ctx, "RESET MASTER")
	}
	return m.exec(ctx, "RESET BINARY LOGS AND GTIDS")
}

// PurgeLogs starts a new binlog file and deletes all earlier ones.
func (m *MySQL) PurgeLogs(ctx context.Context) error {
	if err := m.exec(ctx, "FLUSH BINARY LOGS"); err != nil {
		return err
	}
	end, err := m.LogEnd(ctx)
	if err != nil {
		return err
	}
	// A server keeps a file while it is being read and, on MariaDB, until its commits are durable.
	return m.Await(ctx, func(ctx context.Context) error {
		if err := m.exec(ctx, "PURGE BINARY LOGS TO '"+end.File+"'"); err != nil {
			return err
		}
		files, err := filepath.Glob(m.BinlogPath("binlog.[0-9]*"))
		if err == nil && len(files) > 0 && filepath.Base(files[0]) != end.File {
			return fmt.Errorf("%s is still there", files[0])
		}
		return err
	})
}

// BinlogPath returns the path of a binlog file, or of binlog.index.
func (m *MySQL) BinlogPath(name string) string { return filepath.Join(m.DataDir, name) }

// BinlogProgram returns the path of this server's own mysqlbinlog.
func (m *MySQL) BinlogProgram() string { return m.programs.binlog }

// ReplicateFrom makes the server a replica. With GTIDs it fetches whatever it
// lacks, and without them it starts at the primary's first file.
func (m *MySQL) ReplicateFrom(ctx context.Context, primary *MySQL) error {
	template := `STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = '%s',
		SOURCE_PASSWORD = '%s', SOURCE_CONNECT_RETRY = 1, GET_SOURCE_PUBLIC_KEY = 1, SOURCE_AUTO_POSITION = %s; START REPLICA`
	positioning := "0"
	if m.gtid {
		positioning = "1"
	}
	if m.Flavour == MariaDB {
		template = `STOP SLAVE; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = '%s',
			MASTER_PASSWORD = '%s', MASTER_CONNECT_RETRY = 1, MASTER_USE_GTID = %s; START SLAVE`
		if positioning = "no"; m.gtid {
			positioning = "current_pos"
		}
	}
	return m.exec(ctx, fmt.Sprintf(template, primary.Port, CaptureUser, primary.CapturePassword, positioning))
}

// CatchUp waits until the replica has applied all that its primary has logged so far.
func (m *MySQL) CatchUp(ctx context.Context, primary *MySQL) error {
	end, err := primary.LogEnd(ctx)
	if err != nil {
		return err
	}
	function := "SOURCE_POS_WAIT"
	if m.Flavour == MariaDB {
		function = "MASTER_POS_WAIT"
	}
	var events sql.NullInt64
	query := "SELECT " + function + "(?, " + strconv.FormatUint(end.Offset, 10) + ", ?)"
	if err := m.DB.QueryRowContext(ctx, query, end.File, int(startTimeout.Seconds())).Scan(&events); err != nil {
		return err
	}
	if !events.Valid || events.Int64 < 0 {
		return m.Explain(fmt.Errorf("the replica did not reach %s:%d", end.File, end.Offset))
	}
	return nil
}

// Promote makes a replica a writable primary with no trace of its channel.
func (m *MySQL) Promote(ctx context.Context) error {
	return m.exec(ctx, "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF")
}

// Crash is kill -9 followed by a start on the same port and data.
func (m *MySQL) Crash(ctx context.Context) error {
	m.Kill()
	return m.Restart(ctx)
}

func (m *MySQL) exec(ctx context.Context, statements string) error {
	_, err := m.DB.ExecContext(ctx, statements)
	return err
}
