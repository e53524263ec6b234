package strict

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
	_ "time/tzdata" // images often have no zone files
)

// Settings are those of the Canal that is replaced. The zero value is Canal's default,
// on a machine that keeps UTC.
type Settings struct {
	// Zone is that in which TIMESTAMP is given.
	Zone *time.Location
	// Rules say how rows are spread over partitions. Without one, a table's go to the first.
	Rules []Rule
	// NoDatabaseHash is canal.mq.database.hash=false.
	NoDatabaseHash bool
}

var fixedZone = regexp.MustCompile(`^(?:GMT|UTC)?([+-])(0?\d|1[0-8])(?::?([0-5]\d))?$`)

// ParseZone reads a zone's name, or an offset as Java or MySQL spells it.
func ParseZone(name string) (*time.Location, error) {
	if parts := fixedZone.FindStringSubmatch(name); parts != nil {
		hours, _ := strconv.Atoi(parts[1] + parts[2])
		minutes, _ := strconv.Atoi(parts[1] + parts[3]) // zero if there are none
		return time.FixedZone(name, (hours*60+minutes)*60), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local { // a standby's own zone may differ
		return nil, fmt.Errorf("%.40q is not a time zone, such as Asia/Shanghai, GMT+08:00 or UTC", name)
	}
	return zone, nil
}
