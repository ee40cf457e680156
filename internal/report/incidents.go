package report

// Unresolved stands for the states open and acknowledged in a question. No incident has it.
const Unresolved IncidentState = "unresolved"

// Incidents is a page of incidents, newest first.
type Incidents struct {
	Incidents []Incident `json:"incidents"`

	// Next is the value of "before" that gets the next page. It is left out on the last.
	Next uint64 `json:"next,omitempty"`
}

// IncidentCounts counts the incidents that are not resolved.
type IncidentCounts struct {
	Open         int `json:"open"`
	Acknowledged int `json:"acknowledged"`
	Critical     int `json:"critical"` // This counts those of both states that are critical.
	Devices      int `json:"devices"`  // This counts the devices that they hold.
}

// Windows is a list of maintenance windows, earliest first.
type Windows struct {
	Windows []Window `json:"windows"`

	// Truncated is set if later windows of the period were left out.
	Truncated bool `json:"truncated,omitempty"`
}
