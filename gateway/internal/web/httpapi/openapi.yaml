openapi: 3.0.3
info:
  title: rollcall
  version: "1"
  description: |
    Which devices are reporting, why, and how the gateway is doing.

    With a password file, everything here but /healthz and logging in needs a login: observers read, and admins also
    change things and take backups. Without one, only loopback is served. A device that the ACL
    hides from a user does not exist for that user. An observer with labels or devices is confined:
    every answer, counts included, covers only its devices, and one that cannot is refused with 403.

    A query parameter that is empty counts as absent. One that is unknown, malformed, longer than 512
    bytes or, except for match, label and only, repeated gets a 400 that names it. Later versions may add fields to any answer.
security: [{ login: [] }, { session: [] }, {}]

paths:
  /api/v1/devices:
    get:
      operationId: listDevices
      summary: List the records that pass every filter given, in a fixed order.
      parameters:
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/hub"
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/listed"
        - $ref: "#/components/parameters/retired"
        - $ref: "#/components/parameters/q"
        - $ref: "#/components/parameters/only"
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 100 } }
        - { name: after, in: query, description: The previous page's next., schema: { type: string } }
      responses:
        "200":
          description: A page.
          content: { application/json: { schema: { $ref: "#/components/schemas/Page" } } }
        default: { $ref: "#/components/responses/Failure" }
    delete:
      operationId: forgetDevices
      summary: Forget the devices that match and are not bound, on the roster or blocked. For admins.
      description: It needs match, label or only. The other filters narrow that down.
      parameters:
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/hub"
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/listed"
        - $ref: "#/components/parameters/retired"
        - $ref: "#/components/parameters/q"
        - $ref: "#/components/parameters/only"
      responses:
        "200":
          description: The deletions are on disk.
          content: { application/json: { schema: { $ref: "#/components/schemas/Forgotten" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/devices/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/idInQuery"
    get:
      operationId: getDevice
      summary: Explain a device.
      responses:
        "200":
          description: The record, and all that explains it.
          content: { application/json: { schema: { $ref: "#/components/schemas/Device" } } }
        "404": { $ref: "#/components/responses/UnknownDevice" }
        default: { $ref: "#/components/responses/Failure" }
    delete:
      operationId: forgetDevice
      summary: Forget a device. For admins.
      responses:
        "204": { description: The deletion is on disk. }
        "404": { $ref: "#/components/responses/UnknownDevice" }
        "409":
          description: The device is bound, on the roster or blocked.
          content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/devices/{id}/history:
    get:
      operationId: getHistory
      summary: List a device's latest records, as far back as the journal has them.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idInQuery"
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
      responses:
        "200":
          description: The records, newest first.
          content: { application/json: { schema: { $ref: "#/components/schemas/History" } } }
        "404": { $ref: "#/components/responses/UnknownDevice" }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/devices/{id}/kick:
    post:
      operationId: kickDevice
      summary: Close a device's connection and end its bindings. It may come back. For admins.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idInQuery"
      responses:
        "204": { description: It has been kicked. }
        "404": { $ref: "#/components/responses/UnknownDevice" }
        "409":
          description: The device is neither connected nor bound.
          content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/devices/{id}/block:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/idInQuery"
    put:
      operationId: blockDevice
      summary: Kick a device, and keep its id from connecting or being bound. It need not be known yet. For admins.
      responses:
        "204": { description: The block is on disk. }
        default: { $ref: "#/components/responses/Failure" }
    delete:
      operationId: unblockDevice
      summary: Let an id in again. For admins.
      responses:
        "204": { description: The id is not blocked. }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/search:
    get:
      operationId: searchDevices
      summary: Count the records that pass every filter given, and list one page of them in an order for people.
      parameters:
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/hub"
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/listed"
        - $ref: "#/components/parameters/retired"
        - $ref: "#/components/parameters/q"
        - $ref: "#/components/parameters/only"
        - name: sort
          in: query
          description: With trouble, the latest losses come first. A name is the id where there is none, and a minus reverses.
          schema: { type: string, enum: [trouble, name, -name, since, -since], default: trouble }
        - { name: offset, in: query, schema: { type: integer, minimum: 0, maximum: 10000, default: 0 } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
      responses:
        "200":
          description: A page.
          content: { application/json: { schema: { $ref: "#/components/schemas/Found" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/labels:
    get:
      operationId: listLabels
      summary: List the labels of the devices that are not retired, with at most 200 values for each key.
      responses:
        "200":
          description: The keys, in order.
          content: { application/json: { schema: { $ref: "#/components/schemas/LabelKeys" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/session:
    get:
      operationId: getSession
      summary: Say who is asking, and which routes are open to them.
      responses:
        "200":
          description: The user.
          content: { application/json: { schema: { $ref: "#/components/schemas/Session" } } }
        default: { $ref: "#/components/responses/Failure" }
    post:
      operationId: logIn
      summary: Begin a browser's session. Programs use Basic logins instead.
      security: [{}]
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Login" } } }
      responses:
        "200":
          description: The cookie is set.
          content: { application/json: { schema: { $ref: "#/components/schemas/Session" } } }
        default: { $ref: "#/components/responses/Failure" }
    delete:
      operationId: logOut
      summary: End the session.
      responses:
        "204": { description: It has ended. }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/roster:
    get:
      operationId: exportRoster
      summary: List the devices that should be there, retired ones included.
      parameters:
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - name: listed
          in: query
          description: With false, the devices that are there, and neither on the roster nor blocked.
          schema: { type: string, enum: ["true", "false"], default: "true" }
        - { name: format, in: query, schema: { type: string, enum: [json, csv], default: json } }
      responses:
        "200":
          description: |
            The entries. CSV has the columns id, name, one for each label key, parent and retired. Text that a
            spreadsheet would take for a formula has an apostrophe put before it, which an import takes off again.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Roster" } }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/Failure" }
    post:
      operationId: importRoster
      summary: Apply a CSV file of at most 64 MiB, all or nothing. For admins who may see every device.
      parameters:
        - name: replace
          in: query
          description: Make the file the whole roster. Otherwise the devices and the columns that it lacks stay as they are.
          schema: { type: boolean, default: false }
        - { name: dry_run, in: query, description: Change nothing., schema: { type: boolean, default: false } }
      requestBody:
        required: true
        content: { text/csv: { schema: { type: string } } }
      responses:
        "200":
          description: What has changed and is on disk, or would change.
          content: { application/json: { schema: { $ref: "#/components/schemas/Import" } } }
        "400":
          description: The file is refused. The error has a line for each of its first ten mistakes.
          content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/roster/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/idInQuery"
    put:
      operationId: setRosterEntry
      summary: Put a device on the roster, or replace its whole entry. For admins.
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/RosterEntry" } } }
      responses:
        "200":
          description: The entry, as it is on disk.
          content: { application/json: { schema: { $ref: "#/components/schemas/RosterEntry" } } }
        default: { $ref: "#/components/responses/Failure" }
    delete:
      operationId: removeRosterEntry
      summary: Take a device off the roster. One that was never seen is forgotten. For admins.
      responses:
        "204": { description: The change is on disk. }
        "404":
          description: The device is not on the roster.
          content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/uptime:
    get:
      operationId: getUptime
      summary: Add up how devices spent a range of at most 1,000 days.
      parameters:
        - { name: from, in: query, description: "The first day; by default, that which makes 30.", schema: { type: string, format: date } }
        - { name: to, in: query, description: "The last day; by default, today.", schema: { type: string, format: date } }
        - { name: month, in: query, description: In place of from and to., schema: { type: string, pattern: '^(\d{4}-\d{2}|last|this)$' } }
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - { name: device, in: query, description: "One id, which is not read as a glob.", schema: { type: string } }
        - name: by
          in: query
          description: What a CSV row is. In JSON, day leaves devices empty.
          schema: { type: string, enum: [device, day], default: device }
        - $ref: "#/components/parameters/tz"
        - { name: group, in: query, description: "A label's key. Adds groups, which are then the rows of CSV. Not with by=day.", schema: { type: string } }
        - name: below
          in: query
          description: A percentage above 0 and up to 100. Only the rows below it are listed; fleet stays that of all.
          schema: { type: number }
        - { name: detail, in: query, description: "Adds name, planned, outages and longest.", schema: { type: boolean, default: false } }
        - { name: sort, in: query, description: Lists the devices and groups with the lowest uptime first., schema: { type: string, enum: [percent] } }
        - { name: limit, in: query, description: "Lists only so many devices and groups, and adds rows.", schema: { type: integer, minimum: 1, maximum: 10000 } }
        - { name: format, in: query, schema: { type: string, enum: [json, csv], default: json } }
      responses:
        "200":
          description: |
            The totals. CSV has the columns device (or day), up_seconds, down_seconds, unknown_seconds and
            percent. With detail, planned_seconds, outages, longest_seconds and name follow. With group, the first
            column is group and the last is devices. The header Rollcall-Utc-Days-Through has utc_days_through.
            An id that a spreadsheet would take for a formula, or that begins with an apostrophe,
            has an apostrophe put before it.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Uptime" } }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/refusals:
    get:
      operationId: listRefusals
      summary: List the latest 1,000 distinct things that MQTT clients were refused since the start.
      description: A confined observer gets only those whose client id is one of its devices, without others' topics and users.
      parameters:
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
      responses:
        "200":
          description: Newest first.
          content: { application/json: { schema: { $ref: "#/components/schemas/Refusals" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/incidents:
    get:
      operationId: listIncidents
      summary: List incidents, newest first. The selector chooses those that hold or held one of its devices.
      parameters:
        - name: state
          in: query
          description: Unresolved is open or acknowledged.
          schema: { type: string, enum: [open, acknowledged, resolved, unresolved] }
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - { name: from, in: query, schema: { type: string }, description: "Only those open at some time from then on: an RFC 3339 time, or a day in UTC." }
        - { name: to, in: query, schema: { type: string }, description: Only those opened before then. A day is included. }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
        - { name: before, in: query, schema: { type: integer, format: int64 }, description: The next of the previous page. }
      responses:
        "200":
          description: A page.
          content: { application/json: { schema: { $ref: "#/components/schemas/Incidents" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/incidents/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: integer, format: int64 } }
    get:
      operationId: getIncident
      summary: Get one incident. The answer is 404 if there is none that the user may see.
      responses:
        "200":
          description: The incident.
          content: { application/json: { schema: { $ref: "#/components/schemas/Incident" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/incidents/{id}/ack:
    parameters:
      - { name: id, in: path, required: true, schema: { type: integer, format: int64 } }
    post:
      operationId: acknowledgeIncident
      summary: Stop an incident's repeats, and record who did. For admins. The answer is 409 if it is resolved.
      responses:
        "200":
          description: The incident. The first acknowledgement stands.
          content: { application/json: { schema: { $ref: "#/components/schemas/Incident" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/maintenance:
    get:
      operationId: listWindows
      summary: List the maintenance windows that overlap a period, earliest first.
      parameters:
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - { name: from, in: query, schema: { type: string }, description: "An RFC 3339 time, or a day in UTC. The default is now." }
        - name: to
          in: query
          description: At most 400 days after from. Without it, all later one-off windows and a week of recurring ones are listed.
          schema: { type: string }
      responses:
        "200":
          description: The first 1,000.
          content: { application/json: { schema: { $ref: "#/components/schemas/Windows" } } }
        default: { $ref: "#/components/responses/Failure" }
    post:
      operationId: addWindow
      summary: Add a one-off window, which may lie in the past. For admins who may see every device.
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/NewWindow" } } }
      responses:
        "201":
          description: The window is on disk.
          content: { application/json: { schema: { $ref: "#/components/schemas/Window" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/maintenance/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: integer, format: int64 } }
    delete:
      operationId: endWindow
      summary: End a window now, or delete it if it has not begun. For admins who may see every device.
      parameters:
        - { name: erase, in: query, schema: { type: boolean, default: false }, description: Also delete the part that has passed. }
      responses:
        "204": { description: The change is on disk. }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/sites:
    get:
      operationId: listSites
      summary: List the sites whose uplinks the gateway reads.
      description: With a selector, and for a confined observer, only those devices are counted, and a site without one is left out.
      parameters:
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
      responses:
        "200":
          description: The sites.
          content: { application/json: { schema: { $ref: "#/components/schemas/Sites" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/status:
    get:
      operationId: getStatus
      summary: Show the gateway at one moment.
      responses:
        "200":
          description: The counts are the whole gateway's. The lists leave out clients that the ACL hides. A confined observer gets its own devices' counts, and zeros for the rest.
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/outages:
    get:
      operationId: listOutages
      summary: List the stretches in which devices were not reporting, newest first.
      parameters:
        - { name: from, in: query, description: "A date, or a time as in RFC 3339. Outages that ended before it are left out.", schema: { type: string } }
        - { name: to, in: query, description: "A date, which is included, or a time. Outages that began after it are left out.", schema: { type: string } }
        - { name: month, in: query, description: In place of from and to., schema: { type: string, pattern: '^(\d{4}-\d{2}|last|this)$' } }
        - $ref: "#/components/parameters/tz"
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - { name: device, in: query, description: "One id, which is not read as a glob.", schema: { type: string } }
        - { name: limit, in: query, description: "Without it, CSV has every outage.", schema: { type: integer, minimum: 1, maximum: 10000, default: 100 } }
        - { name: after, in: query, description: The next of the page before., schema: { type: string } }
        - { name: format, in: query, schema: { type: string, enum: [json, csv], default: json } }
      responses:
        "200":
          description: |
            A page. CSV has the columns device, start, end, seconds, reason, via and count and, if a range
            was given, down_seconds and planned_seconds.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Outages" } }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/trend:
    get:
      operationId: getTrend
      summary: Chart how many devices were reporting.
      parameters:
        - { name: window, in: query, description: A duration from 10s to 24h., schema: { type: string, default: 1h } }
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
      responses:
        "200":
          description: A sample for each 10 s in which the gateway ran or, if that makes too many, the lowest of each stretch.
          content: { application/json: { schema: { $ref: "#/components/schemas/Trend" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/events:
    get:
      operationId: followEvents
      summary: Follow the current records and then their changes, as server-sent events.
      parameters:
        - $ref: "#/components/parameters/match"
        - $ref: "#/components/parameters/label"
        - { name: after, in: query, description: "Resume after this event id, or bare seq.", schema: { type: string } }
        - { name: Last-Event-ID, in: header, description: "The same as after, which it overrides.", schema: { type: string } }
      responses:
        "200":
          description: |
            Every event has the id `<storeId>:<seq>`. The last three have `{}` as their data.

            - `presence`: a Record.
            - `forgotten`: `{"device","seq"}`. It is also sent when a change of label takes a device out of the stream.
            - `ready`: the stream has caught up for the first time since its start or a reset.
            - `reset`: it cannot resume, or a reload has changed what you may see. Drop what you hold; all current records follow.
            - `ping`: sent every 15 s.

            A stream with a label, and that of a confined observer, never resumes.
          content: { text/event-stream: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/notify/{name}/test:
    post:
      operationId: testChannel
      summary: Send a test notification to one channel, without storing or retrying it. For admins.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string }, description: "The name of a [[notify]] entry." }
      responses:
        "200":
          description: The test was made, whether or not the channel took the message.
          content: { application/json: { schema: { $ref: "#/components/schemas/ChannelTest" } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/backup:
    get:
      operationId: getBackup
      summary: Download a consistent backup. For admins who may see every device.
      responses:
        "200":
          description: The archive. If it fails midway, the connection is broken off.
          content: { application/zip: { schema: { type: string, format: binary } } }
        default: { $ref: "#/components/responses/Failure" }

  /api/v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: Download this file.
      responses:
        "200": { description: This file., content: { application/yaml: {} } }
        default: { $ref: "#/components/responses/Failure" }

  /healthz:
    get:
      operationId: getHealth
      summary: Check that presence and queued messages are being stored.
      security: []
      responses:
        "200":
          description: They are.
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
        "503":
          description: Commits or writes to the queue log fail, for the cause given.
          content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } }
        default: { $ref: "#/components/responses/Failure" }

  /metrics:
    get:
      operationId: getMetrics
      summary: Scrape the metrics.
      responses:
        "200": { description: Prometheus's text format., content: { text/plain: { schema: { type: string } } } }
        default: { $ref: "#/components/responses/Failure" }

components:
  securitySchemes:
    login: { type: http, scheme: basic }
    session:
      type: apiKey
      in: cookie
      name: rollcall_<id>
      description: The cookie that POST /api/v1/session sets. A request that changes something also needs the header X-CSRF-Token.

  parameters:
    state: { name: state, in: query, schema: { type: string, enum: [reporting, not_reporting, flapping] } }
    reason: { name: reason, in: query, schema: { $ref: "#/components/schemas/Reason" } }
    hub: { name: hub, in: query, description: The record's via., schema: { type: string } }
    listed: { name: listed, in: query, description: Whether the device is on the roster., schema: { type: string, enum: ["true", "false"] } }
    retired: { name: retired, in: query, description: Whether it is retired. Lists leave those out by default., schema: { type: string, enum: ["true", "false", any] } }
    q:
      name: q
      in: query
      description: |
        At most 16 words, in any case. Each must occur in the id, the name, the hub, or a label or an attribute
        written as key=value. A word with * is a glob for one of those as a whole, or for a whole value.
      schema: { type: string }
    only:
      name: only
      in: query
      description: Exact ids, one of which the device must have.
      schema: { type: array, maxItems: 64, items: { type: string } }
    id:
      name: id
      in: path
      required: true
      description: The device's id, percent-encoded once, so that / is %2F.
      schema: { type: string }
    idInQuery:
      name: id
      in: query
      description: The id, if the path has "-" in its place. Browsers can name the ids "." and ".." only this way.
      schema: { type: string }
    match:
      name: match
      in: query
      description: Globs, one of which the id must fit. * is any run of characters, / included, and ? is one.
      schema: { type: array, maxItems: 64, items: { type: string } }
    tz:
      name: tz
      in: query
      description: The IANA name of the zone in which dates begin. The default is the setting uptime.timezone.
      schema: { type: string }
    label:
      name: label
      in: query
      description: Labels that the device must all have, each as key=glob.
      schema: { type: array, maxItems: 64, items: { type: string } }

  responses:
    Failure:
      description: |
        400 for a bad parameter; 401 without a valid login; 403 for the wrong role, peer, host or origin;
        409 if presence.max_devices leaves no room; 413 for a body that is too large; 500 for a fault; 503 when the gateway is busy or stopping.
      content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } }
    UnknownDevice:
      description: There is no such device.
      content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } }

  schemas:
    Reason:
      type: string
      enum: [bound, unbound, disconnected, connection_lost, keepalive_timeout, kicked, hub_lost,
        lease_expired, silent, strategy, strategy_error, overloaded, shutdown, restart, never_seen, blocked,
        remote_lost, site_lost]
    Labels:
      description: At most 16. A key is in lower case and has at most 64 bytes, and a value at most 256.
      type: object
      additionalProperties: { type: string }
    Record:
      description: What is retained on presence/<id>.
      type: object
      additionalProperties: false
      required: [device, isReporting, isBound, reason, seq, since, time]
      properties:
        device: { type: string }
        isReporting: { type: boolean }
        isBound: { type: boolean }
        reason: { $ref: "#/components/schemas/Reason" }
        seq: { type: integer, format: int64, description: One counter for the whole gateway. }
        since: { type: string, format: date-time, description: When isReporting last changed. }
        time: { type: string, format: date-time, description: When the record was made. }
        via: { type: string, description: The hub that holds or last held the binding. }
        attributes: { type: object, additionalProperties: true }
        flapping: { type: boolean }
        name: { type: string, description: From the roster. }
        labels: { $ref: "#/components/schemas/Labels" }
        retired: { type: boolean }
    Page:
      type: object
      additionalProperties: false
      required: [devices]
      properties:
        devices: { type: array, items: { $ref: "#/components/schemas/Record" } }
        next: { type: string, description: Absent on the last page. }
    Found:
      type: object
      additionalProperties: false
      required: [devices, total]
      properties:
        devices: { type: array, items: { $ref: "#/components/schemas/Record" } }
        total: { type: integer, description: The devices on all pages. }
    LabelKeys:
      type: object
      additionalProperties: false
      required: [labels]
      properties:
        labels: { type: array, items: { $ref: "#/components/schemas/LabelKey" } }
    LabelKey:
      type: object
      additionalProperties: false
      required: [key, values, more]
      properties:
        key: { type: string }
        values: { type: array, items: { $ref: "#/components/schemas/LabelValue" } }
        more: { type: boolean, description: Some values are left out. }
    LabelValue:
      type: object
      additionalProperties: false
      required: [value, devices]
      properties:
        value: { type: string }
        devices: { type: integer }
    Login:
      type: object
      additionalProperties: false
      required: [user, password]
      properties:
        user: { type: string }
        password: { type: string, format: password }
    Session:
      type: object
      additionalProperties: false
      required: [role, confined, may]
      properties:
        user: { type: string, description: Absent while there is no password file. }
        role: { type: string, enum: [admin, observer] }
        confined: { type: boolean, description: The user sees only some devices. }
        may: { type: array, description: "The routes that are open to the user, each as its method and path.", items: { type: string } }
        csrfToken: { type: string, description: The value for X-CSRF-Token. Only a session has one. }
        expires: { type: string, format: date-time, description: When the session ends at the latest. }
    History:
      type: object
      additionalProperties: false
      required: [history]
      properties:
        history: { type: array, items: { $ref: "#/components/schemas/Record" } }
    Forgotten:
      type: object
      additionalProperties: false
      required: [forgotten, bound, listed]
      properties:
        forgotten: { type: integer }
        bound: { type: integer, description: "Those that matched and were kept, being bound." }
        listed: { type: integer, description: "Those that were kept, being on the roster or blocked." }
    RosterEntry:
      type: object
      additionalProperties: false
      properties:
        id: { type: string, description: A request may leave it out. }
        name: { type: string, description: At most 256 bytes. }
        labels: { $ref: "#/components/schemas/Labels" }
        parent: { type: string, description: The id of a device that this one depends on. }
        retired: { type: boolean }
    Roster:
      type: object
      additionalProperties: false
      required: [devices]
      properties:
        devices: { type: array, items: { $ref: "#/components/schemas/RosterEntry" } }
    Import:
      type: object
      additionalProperties: false
      required: [added, changed, removed, unchanged, dryRun, changes]
      properties:
        added: { type: integer }
        changed: { type: integer }
        removed: { type: integer }
        unchanged: { type: integer }
        dryRun: { type: boolean }
        changes: { type: array, maxItems: 1000, items: { $ref: "#/components/schemas/RosterChange" }, description: "The first changes, removals first." }
    RosterChange:
      description: An addition has no before, and a removal no after.
      type: object
      additionalProperties: false
      properties:
        before: { $ref: "#/components/schemas/RosterEntry" }
        after: { $ref: "#/components/schemas/RosterEntry" }
    Health:
      type: object
      additionalProperties: false
      required: [status]
      properties:
        status: { type: string, enum: [ok] }
    Failure:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error: { type: string }

    Device:
      description: address, lastEvaluated and duplicate are known only from the gateway's start on. lastHeard is absent if a crash has lost it.
      type: object
      additionalProperties: false
      required: [record, explanation, rule, bindings, deadlines, history]
      properties:
        record: { $ref: "#/components/schemas/Record" }
        explanation: { type: string, description: For a person; the wording may change. }
        rule: { $ref: "#/components/schemas/Rule" }
        bindings: { type: array, items: { $ref: "#/components/schemas/Binding" } }
        roster: { $ref: "#/components/schemas/RosterEntry" }
        address: { type: string, description: Of the connection that last bound it. }
        lastHeard: { type: string, format: date-time }
        lastEvaluated: { type: string, format: date-time }
        duplicate: { $ref: "#/components/schemas/Duplicate" }
        deadlines: { type: array, items: { $ref: "#/components/schemas/Deadline" }, description: Soonest first. }
        remote: { type: string, description: The remote that it is read from. }
        site: { type: string, description: The site whose gateway decides its state. }
        stops: { type: array, items: { $ref: "#/components/schemas/Stop" }, description: "The latest 20 times at which the gateway did not run, newest first." }
        statusTopic: { type: string, description: The firmware status topic that it was read from. }
        unknownPayload: { $ref: "#/components/schemas/UnknownPayload" }
        refusal: { $ref: "#/components/schemas/Refused" }
        history: { type: array, maxItems: 20, items: { $ref: "#/components/schemas/Record" }, description: Newest first. }
    Stop:
      type: object
      additionalProperties: false
      required: [from, to]
      properties:
        from: { type: string, format: date-time }
        to: { type: string, format: date-time }
    Rule:
      description: The entry of [[devices]] that applies. Its times are in seconds.
      type: object
      additionalProperties: false
      required: [number, match, strategy]
      properties:
        number: { type: integer, description: From 1; 0 is the default. }
        match: { type: string }
        labels: { $ref: "#/components/schemas/Labels" }
        strategy: { type: string, enum: [always_on, heartbeat, http] }
        url: { type: string, description: Without credentials or query. }
        timeout: { type: number }
        offlineGrace: { type: number }
        ttl: { type: number }
    Binding:
      type: object
      additionalProperties: false
      required: [kind, client]
      properties:
        kind: { type: string, enum: [direct, explicit, lease] }
        client: { type: string }
        user: { type: string }
        address: { type: string }
        ttl: { type: number, description: "Of a lease, in seconds." }
    Deadline:
      description: When a device will be evaluated, unless something happens first.
      type: object
      additionalProperties: false
      required: [kind, at]
      properties:
        kind: { type: string, enum: [heartbeat, lease, grace, retry, flapping] }
        at: { type: string, format: date-time }
    UnknownPayload:
      description: The latest payload on a device's status topic that its source did not understand.
      type: object
      additionalProperties: false
      required: [device, topic, payload, bytes, count, time]
      properties:
        device: { type: string, description: It need not have a record. }
        topic: { type: string }
        payload: { type: string, description: "The first 128 bytes, with U+FFFD for what is not UTF-8." }
        bytes: { type: integer, description: The size of the whole payload. }
        count: { type: integer, format: int64, description: How many the device has sent since it entered the list. }
        time: { type: string, format: date-time }
    Refusals:
      type: object
      additionalProperties: false
      required: [refusals]
      properties:
        refusals: { type: array, maxItems: 1000, items: { $ref: "#/components/schemas/Refused" } }
    Refused:
      description: One thing that a client was refused. A Device has the latest that kept its client out or closed it, until that is let in.
      type: object
      additionalProperties: false
      required: [address, what, cause, why, fix, count, first, last]
      properties:
        client: { type: string, description: "The id that the client claimed, cut after 256 bytes. Absent if it sent none." }
        device: { type: string, description: "The device that a refused client's will names, if that is not its client id." }
        user: { type: string, description: Only one that is in the password file or that a valid certificate names. }
        address: { type: string, description: "The host, and the port of the latest time." }
        what: { type: string, enum: [handshake, connection, will, publish, subscription, closed] }
        topic: { type: string, description: "The topic or filter, cut after 512 bytes." }
        cause: { type: string, description: "A word such as wrong_password, or the setting of a limit. More may be added." }
        why: { type: string, description: For a person; the wording may change. }
        fix: { type: string, description: "What to change, for a person." }
        count: { type: integer }
        first: { type: string, format: date-time }
        last: { type: string, format: date-time }
    Duplicate:
      description: A client id that two connections keep taking from each other.
      type: object
      additionalProperties: false
      required: [client, addresses]
      properties:
        client: { type: string }
        addresses: { type: array, minItems: 2, maxItems: 2, items: { type: string } }

    Uptime:
      type: object
      additionalProperties: false
      required: [from, to, fleet, days, devices]
      properties:
        from: { type: string, format: date }
        to: { type: string, format: date, description: Inclusive. }
        fleet: { $ref: "#/components/schemas/Totals" }
        days: { type: array, items: { $ref: "#/components/schemas/DayUptime" }, description: Of all these devices together. }
        devices: { type: array, items: { $ref: "#/components/schemas/DeviceUptime" }, description: By id; those first seen later are left out. }
        groups: { type: array, items: { $ref: "#/components/schemas/GroupUptime" }, description: "By value, if group was given." }
        timezone: { type: string, description: "Left out for UTC, unless tz was given." }
        rows: { type: integer, description: "Given a limit, how many groups, or else devices, there are in all." }
        utc_days_through:
          type: string
          format: date
          description: |
            The last day of the range from before outages were kept. It and earlier days are UTC days, with no
            outages and no planned time. Given only in another zone, or with detail.
    Totals:
      description: Seconds since first seen. Unknown is the time in which the gateway was down or overloaded.
      type: object
      additionalProperties: false
      required: [up, down, unknown, percent]
      properties:
        up: { type: integer, format: int64 }
        down: { type: integer, format: int64 }
        unknown: { type: integer, format: int64 }
        percent: { $ref: "#/components/schemas/Percent" }
        planned: { type: integer, format: int64, description: "With detail: seconds down in a maintenance window." }
        outages: { type: integer, description: "With detail: the outages that touch this time." }
        longest: { type: integer, format: int64, description: "With detail: the most seconds that one outage added to down." }
    DayUptime:
      type: object
      additionalProperties: false
      required: [date, up, down, unknown, percent]
      properties:
        date: { type: string, format: date }
        up: { type: integer, format: int64 }
        down: { type: integer, format: int64 }
        unknown: { type: integer, format: int64 }
        percent: { $ref: "#/components/schemas/Percent" }
        planned: { type: integer, format: int64, description: "With detail: seconds down in a maintenance window." }
        outages: { type: integer, description: "With detail: the outages that touch this time." }
        longest: { type: integer, format: int64, description: "With detail: the most seconds that one outage added to down." }
    DeviceUptime:
      type: object
      additionalProperties: false
      required: [device, up, down, unknown, percent]
      properties:
        device: { type: string }
        name: { type: string, description: "With detail, if the roster has one." }
        up: { type: integer, format: int64 }
        down: { type: integer, format: int64 }
        unknown: { type: integer, format: int64 }
        percent: { $ref: "#/components/schemas/Percent" }
        planned: { type: integer, format: int64, description: "With detail: seconds down in a maintenance window." }
        outages: { type: integer, description: "With detail: the outages that touch this time." }
        longest: { type: integer, format: int64, description: "With detail: the most seconds that one outage added to down." }
    Percent:
      description: up as a share of up and down, rounded down; null if both are zero.
      type: number
      nullable: true
      minimum: 0
      maximum: 100
    GroupUptime:
      type: object
      additionalProperties: false
      required: [group, devices, up, down, unknown, percent]
      properties:
        group: { type: string, description: "The label's value, or empty for the devices without it." }
        devices: { type: integer }
        up: { type: integer, format: int64 }
        down: { type: integer, format: int64 }
        unknown: { type: integer, format: int64 }
        percent: { $ref: "#/components/schemas/Percent" }
        planned: { type: integer, format: int64, description: "With detail: seconds down in a maintenance window." }
        outages: { type: integer, description: "With detail: the outages that touch this time." }
        longest: { type: integer, format: int64, description: "With detail: the most seconds that one outage added to down." }
    Outages:
      type: object
      additionalProperties: false
      required: [outages]
      properties:
        outages: { type: array, items: { $ref: "#/components/schemas/DeviceOutage" }, description: Newest first. }
        next: { type: string, description: "The after of the next page, if there is one." }
    DeviceOutage:
      type: object
      additionalProperties: false
      required: [device, start, seconds, reason]
      properties:
        device: { type: string }
        start: { type: string, format: date-time }
        end: { type: string, format: date-time, description: Left out while the outage lasts. }
        seconds: { type: integer, format: int64, description: Without the time in which the gateway was stopped or could not tell. }
        reason: { $ref: "#/components/schemas/Reason" }
        via: { type: string }
        count: { type: integer, description: Given if this stands for several outages of a flapping device. }
        down: { type: integer, format: int64, description: "With a range: the seconds that this adds to its time down." }
        planned: { type: integer, format: int64, description: "With a range: the seconds that this adds to its planned time." }
    OutageArchive:
      type: object
      additionalProperties: false
      required: [since, bytes]
      properties:
        since: { type: string, format: date-time, description: How far back outages are kept. }
        bytes: { type: integer, format: int64 }
        problem: { type: string, description: Why the files cannot be written. }
    Trend:
      type: object
      additionalProperties: false
      required: [samples]
      properties:
        samples: { type: array, maxItems: 360, items: { $ref: "#/components/schemas/Sample" }, description: Oldest first. }
    Sample:
      type: object
      additionalProperties: false
      required: [time, reporting, total]
      properties:
        time: { type: string, format: date-time }
        reporting: { type: integer }
        total: { type: integer }

    Status:
      description: Its counters begin at started.
      type: object
      additionalProperties: false
      required: [version, storeId, started, now, listeners, devices, outages, duplicates, tools, unknownPayloads, pool, broker, storage]
      properties:
        version: { type: string }
        storeId: { type: string }
        started: { type: string, format: date-time }
        now: { type: string, format: date-time }
        timezone: { type: string, description: The setting uptime.timezone. }
        problem: { type: string, description: Why commits or writes to the queue log fail. }
        listeners: { type: array, items: { $ref: "#/components/schemas/Listener" } }
        devices: { $ref: "#/components/schemas/Census" }
        outages: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/Outage" }, description: Largest first. }
        duplicates: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/Duplicate" } }
        tools: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/Tool" }, description: Newest first. }
        unknownPayloads: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/UnknownPayload" }, description: "One for a device, newest first." }
        pool: { $ref: "#/components/schemas/Pool" }
        broker: { $ref: "#/components/schemas/Broker" }
        storage: { $ref: "#/components/schemas/Storage" }
        outageArchive: { $ref: "#/components/schemas/OutageArchive" }
        uplink: { $ref: "#/components/schemas/Uplink" }
        incidents: { $ref: "#/components/schemas/IncidentCounts" }
        remotes: { type: array, items: { $ref: "#/components/schemas/Remote" }, description: "The [[remotes]] entries, if there are any." }
        sites: { $ref: "#/components/schemas/SiteCounts" }
        conflicts: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/Conflict" }, description: Newest first. }
        conflictCount: { type: integer, format: int64, description: The messages that made or repeated a conflict. }
        channels: { type: array, items: { $ref: "#/components/schemas/Channel" }, description: "The [[notify]] entries, if there are any." }
        deadman: { $ref: "#/components/schemas/Deadman" }
    IncidentCounts:
      description: Counts the incidents that are not resolved.
      type: object
      additionalProperties: false
      required: [open, acknowledged, critical, devices]
      properties:
        open: { type: integer }
        acknowledged: { type: integer }
        critical: { type: integer, description: Those of both states that are critical. }
        devices: { type: integer, description: The devices that they hold. }
    Incidents:
      type: object
      additionalProperties: false
      required: [incidents]
      properties:
        incidents: { type: array, items: { $ref: "#/components/schemas/Incident" } }
        next: { type: integer, format: int64, description: Pass it as before for the next page. The last page has none. }
    Incident:
      description: One cause that a person should hear of once. A customer's login gets only the part about its own devices.
      type: object
      additionalProperties: false
      required: [id, kind, subject, state, severity, opened, down, devices, summary, since]
      properties:
        id: { type: integer, format: int64 }
        kind: { type: string, enum: [device, hub, mass, remote, site, gateway] }
        subject: { type: string, description: "Empty for the kind mass, and for a hub that the user may not see." }
        state: { type: string, enum: [open, acknowledged, resolved] }
        severity: { type: string, enum: [info, warning, critical] }
        opened: { type: string, format: date-time }
        down: { type: integer, description: "The devices that it holds or, once it is resolved, all that it held." }
        devices: { type: array, maxItems: 20, items: { type: string } }
        summary: { type: string }
        name: { type: string, description: The subject's name on the roster. }
        labels: { $ref: "#/components/schemas/Labels" }
        since: { type: string, format: date-time, description: When the cause began. }
        cause: { type: string, description: The likely explanation. }
        acknowledged: { type: string, format: date-time }
        acknowledgedBy: { type: string }
        resolved: { type: string, format: date-time }
    Windows:
      type: object
      additionalProperties: false
      required: [windows]
      properties:
        windows: { type: array, items: { $ref: "#/components/schemas/Window" } }
        truncated: { type: boolean, description: Later windows of the period were left out. }
    Window:
      type: object
      additionalProperties: false
      required: [match, labels, from, to]
      properties:
        id: { type: integer, format: int64, description: A recurring window has none. }
        match: { type: array, items: { type: string } }
        labels: { $ref: "#/components/schemas/Labels" }
        from: { type: string, format: date-time }
        to: { type: string, format: date-time }
        note: { type: string }
    NewWindow:
      description: It needs match or labels, and may take 8 KiB.
      type: object
      additionalProperties: false
      required: [to]
      properties:
        match: { type: array, nullable: true, items: { type: string } }
        labels: { $ref: "#/components/schemas/Labels" }
        from: { type: string, format: date-time, description: The default is now. }
        to: { type: string, format: date-time }
        note: { type: string }
    Channel:
      type: object
      additionalProperties: false
      required: [name, type, waiting, behindSeconds, stuck, sent, summarized, refused, dropped, failures]
      properties:
        name: { type: string }
        type: { type: string, enum: [webhook, email, slack, ntfy, pagerduty, alertmanager, mqtt] }
        waiting: { type: integer }
        behindSeconds: { type: integer, description: "How long the oldest notification has waited, since the start at most." }
        stuck: { type: boolean, description: "It fails, and is five minutes behind." }
        error: { type: string, description: "Why the last attempt failed, if it did." }
        failingSince: { type: string, format: date-time }
        lastSent: { type: string, format: date-time }
        sent: { type: integer }
        summarized: { type: integer, description: Notifications that a summary or a later one stood for. }
        refused: { type: integer, description: Notifications that the receiver would not take. }
        dropped: { type: integer, description: "Notifications dropped after a day, or because too many waited." }
        failures: { type: integer, description: Attempts that failed. }
    ChannelTest:
      type: object
      additionalProperties: false
      required: [channel, delivered, answer]
      properties:
        channel: { type: string }
        delivered: { type: boolean }
        answer: { type: string, description: "What the receiver said, or why it could not be reached." }
    Deadman:
      type: object
      additionalProperties: false
      properties:
        lastPing: { type: string, format: date-time }
        error: { type: string, description: Why the last ping failed or was withheld. }
    Listener:
      type: object
      additionalProperties: false
      required: [type, address, anonymous]
      properties:
        type: { type: string, enum: [tcp, tls, ws, wss] }
        address: { type: string }
        anonymous: { type: boolean, description: It admits clients that do not log in. }
    Census:
      type: object
      additionalProperties: false
      required: [total, max, reporting, notReporting, flapping, listed, retired, reasons]
      properties:
        total: { type: integer }
        max: { type: integer }
        reporting: { type: integer }
        notReporting: { type: integer }
        flapping: { type: integer }
        listed: { type: integer, description: Those of total that are on the roster. }
        retired: { type: integer, description: These are in no other count. }
        reasons: { type: object, additionalProperties: { type: integer, minimum: 1 }, description: "Those not reporting, by Reason." }
    Outage:
      description: The devices that read hub_lost for one hub, while that hub is away.
      type: object
      additionalProperties: false
      required: [hub, devices, since]
      properties:
        hub: { type: string, description: Empty for a tool. }
        devices: { type: integer }
        since: { type: string, format: date-time, description: When the latest of them was lost. }
    Tool:
      description: A client that got no record.
      type: object
      additionalProperties: false
      required: [client, address, why, connected, time]
      properties:
        client: { type: string }
        user: { type: string }
        address: { type: string }
        why: { type: string, enum: [assigned_id, home_assistant, ignore_clients, role, uplink] }
        connected: { type: boolean }
        time: { type: string, format: date-time, description: When it last connected. }
    Pool:
      type: object
      additionalProperties: false
      required: [workers, minWorkers, maxWorkers, running, ready, maxQueued, blocked, maxBlocked, maxBlockedPerDevice, rejecting, completed, rejected]
      properties:
        workers: { type: integer }
        minWorkers: { type: integer }
        maxWorkers: { type: integer }
        running: { type: integer }
        ready: { type: integer }
        maxQueued: { type: integer }
        blocked: { type: integer }
        maxBlocked: { type: integer }
        maxBlockedPerDevice: { type: integer }
        rejecting: { type: boolean, description: "It has, and has not had room since." }
        nearRejecting: { type: boolean, description: A queue whose limit would reject is half full. }
        lastRejection: { $ref: "#/components/schemas/Rejection" }
        completed: { type: integer, format: int64 }
        rejected: { $ref: "#/components/schemas/Rejections" }
    Rejection:
      type: object
      additionalProperties: false
      required: [time, limit, why, fix]
      properties:
        time: { type: string, format: date-time }
        limit: { type: string, description: The setting that was met. }
        device: { type: string, description: The device whose event was rejected. }
        slowDevice: { type: string, description: The device for which the http strategy waited longest. }
        why: { type: string }
        fix: { type: string, description: What to change. }
    Rejections:
      description: Rejected evaluations, by the limit that they met.
      type: object
      additionalProperties: false
      required: [maxQueued, maxBlocked, maxBlockedPerDevice, maxAttributeBytes]
      properties:
        maxQueued: { type: integer, format: int64 }
        maxBlocked: { type: integer, format: int64 }
        maxBlockedPerDevice: { type: integer, format: int64 }
        maxAttributeBytes: { type: integer, format: int64 }
    Broker:
      type: object
      additionalProperties: false
      required: [connections, maxConnections, sessions, received, sent, dropped, throttled, staleUnbinds, duplicateIds, unknownPayloads, subscriberLag, refusals]
      properties:
        connections: { type: integer }
        maxConnections: { type: integer }
        sessions: { type: integer }
        received: { type: integer, format: int64 }
        sent: { type: integer, format: int64 }
        dropped: { type: integer, format: int64 }
        throttled: { type: integer, format: int64, description: Messages that had to wait for max_publish_rate. }
        staleUnbinds: { type: integer, format: int64 }
        duplicateIds: { type: integer, format: int64 }
        unknownPayloads: { type: integer, format: int64, description: Payloads on status topics that no source understood. }
        subscriberLag: { type: integer, format: int64, description: "How far, in seq, the slowest connected subscriber trails." }
        refusals: { type: array, items: { $ref: "#/components/schemas/Refusal" } }
    Refusal:
      type: object
      additionalProperties: false
      required: [kind, count]
      properties:
        kind: { type: string, description: "A setting whose limit was reached, or another cause." }
        count: { type: integer, format: int64 }
    Storage:
      type: object
      additionalProperties: false
      required: [seq, bytes, commits, failures, backlog]
      properties:
        seq: { type: integer, format: int64 }
        bytes: { type: integer, format: int64 }
        commits: { type: integer, format: int64 }
        failures: { type: integer, format: int64 }
        backlog: { type: integer, description: Changes that wait for a commit. }
    Remote:
      description: Someone else's broker, which the gateway reads as a client.
      type: object
      additionalProperties: false
      required: [name, url, connected, since, caughtUp, refused, cutShort, devices, reporting, notReporting, unseen, sources, received, rejected, published]
      properties:
        name: { type: string }
        url: { type: string, description: "In use or last tried, without credentials." }
        connected: { type: boolean }
        since: { type: string, format: date-time, description: When connected last changed. }
        error: { type: string, description: Why it is not connected. }
        caughtUp: { type: boolean, description: This connection has read the retained messages that it was given. }
        refused: { type: array, items: { type: string }, description: The topic filters that the broker does not grant. }
        cutShort: { type: array, items: { type: string }, description: Those whose retained messages it has not sent in full. }
        devices: { type: integer, description: "Those that are not retired, its sites' included." }
        reporting: { type: integer }
        notReporting: { type: integer }
        unseen: { type: integer, description: Those of notReporting that read remote_lost or site_lost. }
        sources: { type: array, items: { $ref: "#/components/schemas/SourceCount" }, description: Most first. }
        received: { type: integer, format: int64 }
        rejected: { type: integer, format: int64, description: "Messages that were malformed, or that met a limit." }
        published: { type: integer, format: int64, description: Records that the broker has taken. }
    SourceCount:
      description: The devices of which a source has spoken since the gateway started.
      type: object
      additionalProperties: false
      required: [source, devices]
      properties:
        source: { type: string, description: "A preset's name, a custom source's topic, or bind." }
        devices: { type: integer }
    Conflict:
      description: An id of which two brokers or sites have spoken.
      type: object
      additionalProperties: false
      required: [device, holder, other, time]
      properties:
        device: { type: string }
        holder: { type: string, description: "The one that the record follows, in words." }
        other: { type: string }
        time: { type: string, format: date-time }
    SiteCounts:
      description: Left out unless the source sites is on. A site that is catching up is online.
      type: object
      additionalProperties: false
      required: [online, offline, unknown]
      properties:
        online: { type: integer }
        offline: { type: integer }
        unknown: { type: integer }
    Sites:
      type: object
      additionalProperties: false
      required: [sites]
      properties:
        sites: { type: array, items: { $ref: "#/components/schemas/Site" }, description: By name. }
    Site:
      description: Another gateway, whose uplink this one reads.
      type: object
      additionalProperties: false
      required: [name, state, since, devices, reporting, notReporting, unseen]
      properties:
        name: { type: string }
        remote: { type: string, description: Left out on the gateway's own broker. }
        state: { type: string, enum: [online, catching_up, offline, unknown], description: It is unknown while its remote cannot be reached. }
        reason: { $ref: "#/components/schemas/Reason" }
        since: { type: string, format: date-time, description: "When the gateway saw it go online, offline or out of sight." }
        lastContact: { type: string, format: date-time, description: "Now, or when the gateway last knew it to be online. Left out if that was before its start." }
        storeId: { type: string }
        devices: { type: integer, description: Those that are not retired. }
        reporting: { type: integer }
        notReporting: { type: integer }
        unseen: { type: integer, description: Those of notReporting that read remote_lost or site_lost. }
    Uplink:
      type: object
      additionalProperties: false
      required: [site, url, connected, since, caughtUp, lag, spoolMessages, spoolBytes, maxSpoolBytes, forwarded, received, dropped, refused, expired]
      properties:
        site: { type: string }
        url: { type: string, description: "In use or last tried, without credentials." }
        connected: { type: boolean }
        since: { type: string, format: date-time, description: When connected last changed. }
        error: { type: string, description: Why it is not connected. }
        caughtUp: { type: boolean }
        lag: { type: integer, format: int64, description: "How far, in seq, the centre trails." }
        recordsBehind: { type: integer, description: The devices whose latest change the centre is not known to have. }
        behindSince: { type: string, format: date-time, description: "When the centre last had every record, or else the gateway's start. Absent while it is caught up." }
        spoolMessages: { type: integer }
        spoolBytes: { type: integer, format: int64 }
        maxSpoolBytes: { type: integer, format: int64 }
        forwarded: { type: integer, format: int64, description: Messages that the centre has taken. }
        received: { type: integer, format: int64 }
        dropped: { type: integer, format: int64, description: For want of room in the spool. }
        refused: { type: integer, format: int64, description: By the centre. }
        expired: { type: integer, format: int64, description: Messages whose expiry passed in the spool. }
