package mysql

import "fmt"

// setNow is the remedy for a variable that a running server can change.
func (s *Server) setNow(name, value string) string {
	switch {
	case s.Managed() != "":
		return s.setParameter(name, value)
	case s.MariaDB():
		return fmt.Sprintf("SET GLOBAL %s = %s; -- and the same in my.cnf, to outlast a restart", name, value)
	default:
		return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
	}
}

// setAndRestart is the remedy for a variable that it cannot.
func (s *Server) setAndRestart(name, value string) string {
	if s.Managed() != "" {
		return s.setParameter(name, value) + " and reboot"
	}
	return fmt.Sprintf("set %s = %s in my.cnf and restart the server", name, value)
}

func (s *Server) setParameter(name, value string) string {
	return fmt.Sprintf("set %s to %s in the %s", name, value, s.settingsPlace())
}

func (s *Server) settingsPlace() string {
	switch s.Managed() {
	case Aurora:
		return "DB cluster parameter group"
	case RDS:
		return "DB parameter group"
	default:
		return "server's my.cnf"
	}
}

func (s *Server) enableLog() string {
	switch {
	case s.Managed() == Aurora:
		return s.setAndRestart("binlog_format", "'ROW'") + " the writer"
	case s.Managed() == RDS:
		return "switch on automated backups, by setting the instance's backup retention period to a day or more"
	case s.MariaDB():
		return "add the line log_bin under [mariadbd] in my.cnf and restart the server"
	default:
		return "remove skip-log-bin and disable-log-bin from my.cnf and restart the server"
	}
}

func (s *Server) enableGTIDs() string {
	if s.Managed() != "" {
		return s.setAndRestart("gtid-mode and enforce_gtid_consistency", "ON")
	}
	return "set gtid_mode = ON and enforce_gtid_consistency = ON in every server's my.cnf and restart them"
}

func (s *Server) keepLogsAWeek() string {
	if s.MariaDB() && !s.atLeast(10, 6, 1) {
		return s.setNow("expire_logs_days", "7")
	}
	return s.setNow("binlog_expire_logs_seconds", "604800")
}

// removeChannel is the statement that makes a replica forget a primary.
func (s *Server) removeChannel(channel Row) string {
	switch {
	case s.Managed() == Aurora || s.Managed() == RDS && s.mysqlAtLeast(8, 4, 0):
		return "CALL mysql.rds_reset_external_source;"
	case s.Managed() == RDS:
		return "CALL mysql.rds_reset_external_master;"
	case channel["Connection_name"] != "":
		return fmt.Sprintf("STOP REPLICA %[1]s; RESET REPLICA %[1]s ALL;", quoteText(channel["Connection_name"]))
	case channel["Channel_Name"] != "":
		return fmt.Sprintf("STOP %[1]s FOR CHANNEL %[2]s; RESET %[1]s ALL FOR CHANNEL %[2]s;", s.replicaWord(), quoteText(channel["Channel_Name"]))
	default:
		return fmt.Sprintf("STOP %[1]s; RESET %[1]s ALL;", s.replicaWord())
	}
}

func (s *Server) replicaWord() string {
	if s.MariaDB() || s.atLeast(8, 0, 22) {
		return "REPLICA"
	}
	return "SLAVE"
}
