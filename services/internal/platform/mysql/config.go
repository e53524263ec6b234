package mysql

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Config names a server and an account.
type Config struct {
	// Address is the one that Connect dials.
	Address string
	// Addresses are all that the source may be found at, in the order given.
	Addresses []string
	User      string
	Password  string
}

const severalHosts = "mysql://user:password@a:3306,b:3306"

// ParseURL reads mysql://user:password@host:port, where a comma and another
// host:port may follow any number of times. A password given apart wins.
func ParseURL(raw, password string) (Config, error) {
	if strings.Count(raw, "mysql://") > 1 { // all before the last @ would pass for the password
		return Config{}, errors.New("has several URLs: list the hosts in one, as in " + severalHosts)
	}
	var cfg Config
	for _, single := range splitHosts(raw) {
		u, err := run.ParseURL(single, password, "mysql", "3306")
		switch {
		case err != nil:
			return Config{}, err
		case u.User.Username() == "":
			return Config{}, errors.New("names no user: write mysql://user:password@host:3306")
		case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
			return Config{}, errors.New("must end after the port: choose databases with --include, as in 'shop.*'")
		case !isPort(u.Port()):
			return Config{}, errors.New("has a port that is not from 1 to 65535")
		case slices.Contains(cfg.Addresses, u.Host):
			return Config{}, errors.New("lists an address twice: give each server once, as in " + severalHosts)
		}
		cfg.Addresses, cfg.User = append(cfg.Addresses, u.Host), u.User.Username()
		cfg.Password, _ = u.User.Password()
	}
	cfg.Address = cfg.Addresses[0]
	return cfg, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// splitHosts makes one URL of each host in a list. The password may hold commas too.
func splitHosts(raw string) []string {
	at := strings.LastIndexByte(raw, '@')
	if at < 0 {
		return []string{raw}
	}
	urls := strings.Split(raw[at+1:], ",")
	for i, host := range urls {
		urls[i] = raw[:at+1] + strings.TrimSpace(host)
	}
	return urls
}
