package mysql

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// The values of Managed.
const (
	RDS    = "Amazon RDS"
	Aurora = "Amazon Aurora"
)

// Managed returns the name of the service that runs the server, or nothing. The
// rds_ tables are no evidence: a dump carries them to any server.
func (s *Server) Managed() string {
	switch basedir := s.variables["basedir"]; {
	case s.variables["aurora_version"] != "" || strings.Contains(basedir, "/rdsdbbin/oscar"):
		return Aurora
	case strings.Contains(basedir, "/rdsdbbin/") || strings.Contains(s.variables["datadir"], "/rdsdbdata/"):
		return RDS
	default:
		return ""
	}
}

// isAuroraReader reports whether the instance only reads its cluster's volume.
func (s *Server) isAuroraReader() bool {
	return s.Managed() == Aurora && s.variables["innodb_read_only"] == "ON"
}

const (
	retentionSetting = "binlog retention hours"
	// A week is the most that RDS allows.
	setManagedRetention = "CALL mysql.rds_set_configuration('" + retentionSetting + "', 168);"
	// unsetRetention stands for NULL, with which a file may go as soon as the
	// service has backed it up, as it does every five minutes.
	unsetRetention = 5 * time.Minute
)

var errNoRetentionSetting = errors.New("the setting is not listed")

// managedRetention reads the service's own setting, which overrides the server's variables.
func (s *Server) managedRetention() (time.Duration, error) {
	rows, err := s.Query("SELECT name AS name, value AS value FROM mysql.rds_configuration")
	if isUnavailable(err) {
		rows, err = s.QueryAll("CALL mysql.rds_show_configuration")
	}
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		if row["name"] != retentionSetting {
			continue
		}
		if hours, _ := strconv.Atoi(row["value"]); hours > 0 {
			return time.Duration(hours) * time.Hour, nil
		}
		return unsetRetention, nil
	}
	return 0, errNoRetentionSetting
}

func isUnavailable(err error) bool {
	return isDenied(err) || errors.Is(err, errNoRetentionSetting) || HasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_SP_DOES_NOT_EXIST)
}

func (s *Server) checkManagedRetention(found *run.Findings, account string) error {
	switch kept, err := s.managedRetention(); {
	case isUnavailable(err):
		found.Warn(fmt.Sprintf("GRANT SELECT ON mysql.rds_configuration TO %s;", account),
			"the account cannot read '%s', so nothing warns before %s purges unread logs", retentionSetting, s.Managed())
	case err != nil:
		return err
	case kept == unsetRetention:
		found.Warn(setManagedRetention, "'%s' is NULL, so %s may purge each binary log within minutes, and any pause of capture can lose changes",
			retentionSetting, s.Managed())
	default:
		warnOfShortRetention(found, kept, setManagedRetention)
	}
	return nil
}
