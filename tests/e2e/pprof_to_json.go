// Reads a profile with Google's pprof library, checks it, and prints it as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/google/pprof/profile"
)

type object = map[string]interface{}

func main() {
	p, err := profile.Parse(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	locations := map[uint64][]object{}
	for _, location := range p.Location {
		binary := ""
		if location.Mapping != nil {
			binary = location.Mapping.File
		}
		for _, line := range location.Line {
			locations[location.ID] = append(locations[location.ID], object{
				"name": line.Function.Name, "file": line.Function.Filename,
				"first_line": line.Function.StartLine, "line": line.Line, "binary": binary,
			})
		}
	}
	addresses := map[uint64]uint64{}
	for _, location := range p.Location {
		addresses[location.ID] = location.Address
	}
	samples := []object{}
	for _, sample := range p.Sample {
		ids := []uint64{}
		for _, location := range sample.Location {
			ids = append(ids, location.ID)
		}
		labels := object{}
		for key, values := range sample.Label {
			labels[key] = values[0]
		}
		for key, values := range sample.NumLabel {
			labels[key] = values[0]
		}
		samples = append(samples, object{"locations": ids, "values": sample.Value, "labels": labels})
	}
	err = json.NewEncoder(os.Stdout).Encode(object{
		"samples": samples, "locations": locations, "types": p.SampleType, "mappings": p.Mapping,
		"period": p.Period, "period_type": p.PeriodType, "default_type": p.DefaultSampleType,
		"time": p.TimeNanos, "duration": p.DurationNanos, "comments": p.Comments,
		"addresses": addresses,
	})
	if err != nil {
		log.Fatal(err)
	}
}
