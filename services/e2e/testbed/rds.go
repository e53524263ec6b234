package testbed

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// RDSFolder is where RDS keeps a server's data. A server whose Dir ends in it
// passes for one of theirs.
const RDSFolder = "rdsdbdata"

// rdsScript imitates the names and results that RDS documents.
const rdsScript = `SET sql_log_bin = 0;
CREATE TABLE mysql.rds_configuration (name VARCHAR(100) PRIMARY KEY, value VARCHAR(100), description VARCHAR(300));
INSERT INTO mysql.rds_configuration VALUES ('a delay', '0', ''), ('binlog retention hours', NULL, '');
CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT);
CREATE TABLE mysql.rds_sysinfo (name VARCHAR(25), value VARCHAR(50));
CREATE PROCEDURE mysql.rds_show_configuration() BEGIN
	SELECT * FROM mysql.rds_configuration WHERE name = 'a delay';
	SELECT * FROM mysql.rds_configuration WHERE name <> 'a delay';
END;
CREATE PROCEDURE mysql.rds_set_configuration(setting VARCHAR(30), amount INT)
	UPDATE mysql.rds_configuration SET value = amount WHERE BINARY name = BINARY setting;
SET sql_log_bin = 1`

// DressAsRDS gives the server the tables and procedures of RDS that Tidemark meets.
func (m *MySQL) DressAsRDS(ctx context.Context) error { return m.exec(ctx, rdsScript) }

const heartbeatScript = `SET SESSION binlog_format = 'STATEMENT';
%[2]sINSERT INTO mysql.rds_heartbeat2(id, value) values (1,%[1]d) ON DUPLICATE KEY UPDATE value = %[1]d;
USE mysql;
BEGIN;
DELETE FROM mysql.rds_sysinfo where name = 'innodb_txn_key';
INSERT INTO rds_sysinfo(name, value) values ('innodb_txn_key','%[1]d');
COMMIT;`

// BeatLikeRDS does once the housekeeping that RDS logs as statements whatever
// binlog_format is. It needs DressAsRDS, on any replicas too.
func (m *MySQL) BeatLikeRDS(ctx context.Context) error {
	var prefix string
	if m.Flavour == MariaDB {
		prefix = "SET STATEMENT max_statement_time=60 FOR "
	}
	return m.RunScript(ctx, strings.NewReader(fmt.Sprintf(heartbeatScript, time.Now().UnixMilli(), prefix)))
}
