package testbed

import "context"

// RDSFolder is where RDS keeps a server's data. A server whose Dir ends in it
// passes for one of theirs.
const RDSFolder = "rdsdbdata"

// rdsScript imitates the names and results that RDS documents.
const rdsScript = `SET sql_log_bin = 0;
CREATE TABLE mysql.rds_configuration (name VARCHAR(100) PRIMARY KEY, value VARCHAR(100), description VARCHAR(300));
INSERT INTO mysql.rds_configuration VALUES ('a delay', '0', ''), ('binlog retention hours', NULL, '');
CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT);
CREATE PROCEDURE mysql.rds_show_configuration() BEGIN
	SELECT * FROM mysql.rds_configuration WHERE name = 'a delay';
	SELECT * FROM mysql.rds_configuration WHERE name <> 'a delay';
END;
CREATE PROCEDURE mysql.rds_set_configuration(setting VARCHAR(30), amount INT)
	UPDATE mysql.rds_configuration SET value = amount WHERE BINARY name = BINARY setting;
SET sql_log_bin = 1`

// DressAsRDS gives the server the tables and procedures of RDS that Tidemark meets.
func (m *MySQL) DressAsRDS(ctx context.Context) error { return m.exec(ctx, rdsScript) }
