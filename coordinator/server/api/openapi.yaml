openapi: 3.1.0
info:
  title: poolshift
  version: "1"
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: >
    The coordinators' API. `x-roles` lists the certificate roles that may call a route. Only the
    leader serves; a standby answers 307. A request may leave out any field that has a default, and
    may hold no unknown one. A reply names in `warnings` each query parameter that had no effect.
    A request for a change may have a percent-encoded `Poolshift-Note` header, which is recorded.
    Later releases may add fields to replies. api.md explains the fields.

    A workflow, named SERVICE or SERVICE@HOST, steers only jobs that it owns or has a part in, and
    otherwise gets 403. It owns the jobs that it asked for, and the hand-overs whose `owner` is its
    service. Only the owner may steer a batch, name parties or close a hand-over. A party to a
    hand-over may cancel, retry, pause, resume and limit that move, and answers only for itself.
    `nova@AGENT` starts and owns nothing, and cannot change `details`. It answers for the servers on
    that agent's host, and for servers that no host reports. Only Nova's workflows may announce names
    that begin with `nova:`, and they may announce no others.
servers: [{url: "https://coordinator.example:7470"}]
security: [{certificate: []}]
paths:
  /v1/leader:
    get: {summary: Who leads. Every coordinator answers this itself, x-roles: [admin, operator, workflow, read-only, coordinator, agent, joining],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Leadership'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/plans:
    post: {summary: 'Run a move''s checks, and change nothing', x-roles: [admin, operator, workflow, read-only],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/MoveRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Plan'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves:
    post: {summary: Start a move, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/key'}, {name: if_needed, in: query, schema: {type: boolean}}],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/MoveRequest'}}}}, responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
    get: {summary: 'List moves, newest first', x-roles: [admin, operator, workflow, read-only], parameters: [{$ref: '#/components/parameters/limit'}, {$ref: '#/components/parameters/after'},
        {name: state, in: query, schema: {$ref: '#/components/schemas/MoveState'}},
        {name: pool, in: query, schema: {type: string}}, {name: image, in: query, schema: {type: string}},
        {name: domain, in: query, schema: {type: string}}, {name: host, in: query, schema: {type: string}},
        {name: since, in: query, schema: {type: string}}, {name: until, in: query, schema: {type: string}}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/JobList'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}:
    get: {summary: Show a move, x-roles: [admin, operator, workflow, read-only], parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/wait_ms'}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}/cancel:
    post: {summary: 'Back out, up to the commit point', x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}/retry:
    post: {summary: Look again at a move that needs attention, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}/pause:
    post: {summary: 'Stop copying, and keep what is copied', x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}/resume:
    post: {summary: Go on after a pause, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}/limit:
    post: {summary: Change its bandwidth, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Limit'}}}}, responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}/forget:
    post: {summary: 'End a move that needs attention, as it is', x-roles: [admin], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/moves/{id}/recover:
    post: {summary: 'End the cutover of a guest whose QEMU is gone, and merge its overlays', x-roles: [admin], parameters: [{$ref: '#/components/parameters/id'}],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/RecoverRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/hand-overs:
    get: {summary: The moves whose workflow has not closed them, x-roles: [admin, operator, workflow, read-only],
      parameters: [{name: due, in: query, description: Leaves out those that have yet to get their turn, schema: {type: boolean}},
        {name: image, in: query, description: Only the unfinished move of this source, schema: {type: string}}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/JobList'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/hand-overs/{id}:
    post: {summary: Add to the agreement of a hand-over that asks first, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Answer'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Nothing'}}}}, default: {$ref: '#/components/responses/Error'}}}
    delete: {summary: Close the hand-over of a move that has ended, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Nothing'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/workflows:
    get: {summary: The services that have lately announced themselves, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/WorkflowList'}}}}, default: {$ref: '#/components/responses/Error'}}}
    post: {summary: Announce a service that answers hand-overs, x-roles: [admin, operator, workflow],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Workflow'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Nothing'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batch-plans:
    post: {summary: 'Plan a batch, and change nothing', x-roles: [admin, operator, workflow, read-only],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/BatchRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/BatchPlan'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches:
    post: {summary: 'Start a batch, or find the unfinished one of the same request', x-roles: [admin, operator, workflow],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/BatchRequest'}}}}, responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
    get: {summary: 'List batches, newest first', x-roles: [admin, operator, workflow, read-only], parameters: [{$ref: '#/components/parameters/limit'}, {$ref: '#/components/parameters/after'}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/BatchList'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches/{id}:
    get: {summary: Show a batch, x-roles: [admin, operator, workflow, read-only], parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/wait_ms'}, {$ref: '#/components/parameters/entries'}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches/{id}/cancel:
    post: {summary: Cancel each of its moves that can be, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches/{id}/retry:
    post: {summary: Try again all that is not complete, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches/{id}/pause:
    post: {summary: Stop its copying, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches/{id}/resume:
    post: {summary: 'Go on after a pause, or after too many failures', x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches/{id}/limit:
    post: {summary: 'Change the bandwidth of each of its moves, or with `shared` of all', x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Limit'}}}}, responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/batches/{id}/reschedule:
    post: {summary: Change its window, x-roles: [admin, operator, workflow], parameters: [{$ref: '#/components/parameters/id'}],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Reschedule'}}}}, responses: {'202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/activity:
    get: {summary: 'All that is unfinished, as if it were one batch', x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/limit:
    get: {summary: The fleet's bandwidth, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Limit'}}}}, default: {$ref: '#/components/responses/Error'}}}
    post: {summary: Change the fleet's bandwidth, x-roles: [admin, operator],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Limit'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Limit'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/audits:
    post: {summary: Audit attachments, x-roles: [admin, operator, workflow, read-only],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/AuditFilter'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/AuditReport'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/audits/latest:
    get: {summary: 'The last scheduled audit, with up to 1,000 findings', x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/AuditReport'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/repairs:
    post: {summary: 'Plan or make the safe repairs. An operator may not `act`', x-roles: [admin, operator],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/RepairRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/RepairReport'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/purges:
    post: {summary: Remove retired sources. An operator may only ask for a `dry_run`, x-roles: [admin, operator],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/PurgeRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/PurgeReport'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/deletion-checks:
    post: {summary: Give every reason not to delete a pool or a cluster, x-roles: [admin, operator, workflow, read-only],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/DeletionRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/DeletionReport'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/events:
    get: {summary: 'Who asked for which change, newest first', x-roles: [admin, operator, workflow, read-only], parameters: [{name: limit, in: query, schema: {type: integer}}, {name: after, in: query, schema: {type: string}}, {name: since, in: query, schema: {type: string}}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/EventList'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/users:
    get: {summary: The enrolled people and workflows, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/UserList'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/state:
    get: {summary: Where the journal is, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/StatePlace'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/state/move:
    post: {summary: Take the journal to another pool, x-roles: [admin],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/StateMove'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/StatePlace'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/fleet:
    get: {summary: The leader and the members, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/FleetStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/fleet/members/{id}:
    delete: {summary: 'Drop a member, and refuse its certificate', x-roles: [admin], parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/force'}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/FleetStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/fleet/members/{id}/maintenance:
    post: {summary: Put a host in maintenance, x-roles: [admin, operator], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/FleetStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
    delete: {summary: End its maintenance, x-roles: [admin, operator], parameters: [{$ref: '#/components/parameters/id'}],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/FleetStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/fleet/heartbeat:
    post: {summary: For members. Its format follows the fleet's level, x-roles: [coordinator, agent],
      responses: {'200': {description: Done}, default: {$ref: '#/components/responses/Error'}}}
  /v1/clusters:
    get: {summary: Each cluster's monitors, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/ClusterList'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/doctor:
    get: {summary: Check Ceph and every member, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/HealthReport'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/tokens:
    post: {summary: Make a token that serves each of its names once, x-roles: [admin],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/TokenRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/TokenReply'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/join:
    post: {summary: Exchange a token for a certificate, x-roles: [joining],
      parameters: [{name: name, in: query, description: 'Which of the token''s names to join as; default: its first', schema: {type: string}}],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/CertificateRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Certificate'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/renew:
    post: {summary: Renew the caller's certificate, x-roles: [admin, operator, workflow, read-only, coordinator, agent],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/CertificateRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Certificate'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/authority:
    get: {summary: Who has yet to go over to a new authority, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/AuthorityStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/authority/key:
    post: {summary: 'For coordinators. Get the authority''s key, or give it to a leader that lacks it', x-roles: [coordinator],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/AuthorityKey'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/AuthorityKey'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/authority/replace:
    post: {summary: 'Issue from a new authority, and trust both', x-roles: [admin],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/AuthorityStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/authority/finish:
    post: {summary: Stop trusting the old authority, x-roles: [admin],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/FinishRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/AuthorityStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/upgrade:
    get: {summary: The rolling upgrade, x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/UpgradeStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/upgrade/start:
    post: {summary: Start a rolling upgrade, x-roles: [admin],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/UpgradeRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/UpgradeStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/upgrade/pause:
    post: {summary: Start no further step, x-roles: [admin],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/UpgradeStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/upgrade/resume:
    post: {summary: Go on after a pause or a failure, x-roles: [admin],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/UpgradeStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/upgrade/finalize:
    post: {summary: Raise the level by one, x-roles: [admin],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/LevelStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/downgrade:
    get: {summary: 'The level, and whom a change of it waits for', x-roles: [admin, operator, workflow, read-only],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/LevelStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/downgrade/validate:
    post: {summary: Check a downgrade, x-roles: [admin, operator, workflow, read-only],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/DowngradeRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/LevelStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/downgrade/enable:
    post: {summary: Lower the level by one, x-roles: [admin],
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/DowngradeRequest'}}}}, responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/LevelStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
  /v1/downgrade/cancel:
    post: {summary: Stay at the present level, x-roles: [admin],
      responses: {'200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/LevelStatus'}}}}, default: {$ref: '#/components/responses/Error'}}}
webhooks:
  event:
    post: {summary: A move or a batch has come to rest, requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Event'}}}}, responses: {'200': {description: Taken}}}
components:
  securitySchemes:
    certificate: {type: mutualTLS}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    key: {name: Idempotency-Key, in: header, description: The same key gives the same move, schema: {type: string, maxLength: 200}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    after: {name: after, in: query, description: The `next` of the page before, schema: {type: string}}
    wait_ms: {name: wait_ms, in: query, description: Waits this long for it to come to rest, schema: {type: integer, maximum: 1000}}
    entries: {name: entries, in: query, description: Adds `entries` and `pins`, schema: {type: boolean}}
    force: {name: force, in: query, schema: {type: boolean}}
  responses:
    Error: {description: An error, content: {application/json: {schema: {$ref: '#/components/schemas/ErrorReply'}}}}
  schemas:
    Agreement: {type: object, properties: {
      details: {type: object, additionalProperties: {type: string}},
      parties: {type: object, additionalProperties: {type: string, enum: [asked, agreed, done]}}}}
    Answer: {type: object, properties: {
      details: {type: object, additionalProperties: {type: string}},
      parties: {type: object, additionalProperties: {type: string, enum: [asked, agreed, done]}},
      refusal: {$ref: '#/components/schemas/Problem'}, level: {type: integer}}}
    AttachedDisks: {type: object, properties: {host: {type: string}, pool: {type: string}}}
    AuditFilter: {type: object, properties: {
      images: {type: array, items: {type: string}}, pools: {type: array, items: {type: string}},
      hosts: {type: array, items: {type: string}}, domains: {type: array, items: {type: string}},
      observe: {type: boolean}, without_user: {type: string}, level: {type: integer}}}
    AuditReport: {type: object, properties: {
      status: {$ref: '#/components/schemas/Severity'}, at: {type: string, format: date-time}, hosts: {type: integer},
      disks: {type: integer}, images: {type: integer},
      findings: {type: array, items: {$ref: '#/components/schemas/Finding'}},
      users: {type: object, additionalProperties: {type: integer}},
      observed: {$ref: '#/components/schemas/Observations'}, checked: {type: array, items: {type: string}},
      unchecked: {type: array, items: {$ref: '#/components/schemas/Gap'}}, level: {type: integer}}}
    AuthorityKey: {type: object, properties: {
      key: {type: string, description: A standby that lacks the key sends this empty}, level: {type: integer}}}
    AuthorityStatus: {type: object, properties: {
      replacing: {type: boolean}, waiting_for: {type: array, items: {type: string}}, level: {type: integer}}}
    Batch: {type: object, properties: {
      waits: {type: array, items: {$ref: '#/components/schemas/Waits'}},
      from: {type: array, items: {type: string}},
      to: {type: array, items: {type: string}},
      window: {type: string},
      window_opens: {type: string, format: date-time},
      bandwidth: {type: integer},
      id: {type: string}, state: {$ref: '#/components/schemas/BatchState'},
      counts: {$ref: '#/components/schemas/BatchCounts'}, need_attention: {type: integer},
      bytes_copied: {type: integer}, bytes_to_copy: {type: integer}, bytes_done: {type: integer},
      active: {type: array, items: {$ref: '#/components/schemas/Job'}},
      waiting: {$ref: '#/components/schemas/Problem'}, bytes_per_second: {type: integer}, left_ms: {type: integer},
      hosts_not_asked: {type: array, items: {type: string}}, changes: {type: array, items: {type: string}},
      orders: {type: array, items: {$ref: '#/components/schemas/Order'}},
      entries: {type: array, items: {$ref: '#/components/schemas/BatchEntry'}},
      pins: {type: array, items: {$ref: '#/components/schemas/Pin'}}, warnings: {type: array, items: {type: string}},
      checked: {type: array, items: {type: string}},
      unchecked: {type: array, items: {$ref: '#/components/schemas/Gap'}}, level: {type: integer}}}
    BatchCounts: {type: object, properties: {
      volumes: {type: integer}, complete: {type: integer}, skipped: {type: integer}, refused: {type: integer},
      failed: {type: integer}, cancelled: {type: integer}}}
    BatchEntry: {type: object, properties: {
      work: {$ref: '#/components/schemas/Work'},
      facts: {type: object, additionalProperties: {type: string}},
      report: {$ref: '#/components/schemas/EntryReport'},
      source: {type: string}, destination: {type: string}, state: {$ref: '#/components/schemas/EntryState'},
      move: {type: string}, bytes_to_copy: {type: integer}, reason: {$ref: '#/components/schemas/Problem'}}}
    BatchList: {type: object, properties: {
      batches: {type: array, items: {$ref: '#/components/schemas/Batch'}}, next: {type: string},
      level: {type: integer}}}
    BatchPlan: {type: object, properties: {
      request: {$ref: '#/components/schemas/BatchRequest'},
      entries: {type: array, items: {$ref: '#/components/schemas/BatchEntry'}}, bytes_to_copy: {type: integer},
      space_needed: {type: integer}, space_free: {type: integer}, warnings: {type: array, items: {type: string}},
      counts: {$ref: '#/components/schemas/BatchCounts'}, estimate: {$ref: '#/components/schemas/Estimate'},
      space: {type: array, items: {$ref: '#/components/schemas/PoolNeed'}},
      guests: {type: array, items: {$ref: '#/components/schemas/PlannedGuest'}},
      refusals: {type: array, items: {$ref: '#/components/schemas/Refusals'}},
      changes: {type: array, items: {type: string}}, level: {type: integer}}}
    BatchRequest: {type: object, properties: {
      cluster: {$ref: '#/components/schemas/WholeCluster'},
      bandwidth: {type: integer},
      approved: {type: array, items: {$ref: '#/components/schemas/BatchEntry'}},
      sources: {type: array, items: {type: string}}, drain: {type: string},
      match: {type: array, items: {type: string}}, exclude: {type: array, items: {type: string}},
      move: {$ref: '#/components/schemas/MoveRequest'}, window: {type: string}, max_failures: {type: integer},
      guest: {$ref: '#/components/schemas/GuestDisks'}, dependents: {type: boolean}, undo: {type: string},
      attached: {$ref: '#/components/schemas/AttachedDisks'},
      left_out: {type: array, items: {$ref: '#/components/schemas/BatchEntry'}}, level: {type: integer}}}
    BatchState: {type: string, enum: [running, paused, stopped, needs-attention, complete, failed, cancelled]}
    Certificate: {type: object, properties: {
      certificate: {type: string}, authorities: {type: string}, level: {type: integer}}}
    CertificateRequest: {type: object, properties: {
      public_key: {type: string}, hosts: {type: array, items: {type: string}}, level: {type: integer}}}
    Check: {type: object, properties: {
      name: {type: string}, ok: {type: boolean}, detail: {type: string}}}
    ClusterList: {type: object, properties: {
      clusters: {type: object, additionalProperties: {type: array, items: {$ref: '#/components/schemas/Monitor'}}},
      level: {type: integer}}}
    Credentials: {type: object, properties: {
      user: {type: string}, secret_uuid: {type: string}, secret_usage: {type: string}}}
    DeletionReason: {type: object, properties: {
      code: {type: string}, verdict: {$ref: '#/components/schemas/Verdict'}, subject: {type: string},
      message: {type: string}, remedy: {type: string}}}
    DeletionReport: {type: object, properties: {
      cluster: {type: string},
      pool: {type: string}, verdict: {$ref: '#/components/schemas/Verdict'},
      reasons: {type: array, items: {$ref: '#/components/schemas/DeletionReason'}},
      checked: {type: array, items: {type: string}},
      unchecked: {type: array, items: {$ref: '#/components/schemas/Gap'}}, level: {type: integer}}}
    DeletionRequest: {type: object, properties: {
      cluster: {type: string},
      pool: {type: string}, level: {type: integer}}}
    DowngradeRequest: {type: object, properties: {
      to: {type: integer}, level: {type: integer}}}
    EntryReport: {type: object, properties: {
      started: {type: string, format: date-time},
      ended: {type: string, format: date-time},
      guests: {type: array, items: {$ref: '#/components/schemas/VolumeUser'}},
      pause_ms: {type: integer},
      bytes_copied: {type: integer},
      checks: {type: array, items: {type: string}},
      undone_by: {type: string},
      since: {type: array, items: {type: string}}}}
    EntryState: {type: string, enum: [planned, unfinished, complete, skipped, refused, failed, cancelled]}
    ErrorReply: {type: object, properties: {
      error: {$ref: '#/components/schemas/Problem'}, level: {type: integer}}}
    Estimate: {type: object, properties: {
      time_ms: {type: integer}, bytes_per_second: {type: integer}, basis: {type: string}}}
    Event: {type: object, properties: {
      move: {$ref: '#/components/schemas/Job'}, batch: {$ref: '#/components/schemas/Batch'}, level: {type: integer}}}
    EventList: {type: object, properties: {
      events: {type: array, items: {$ref: '#/components/schemas/LoggedEvent'}},
      next: {type: string},
      level: {type: integer}}}
    Finding: {type: object, properties: {
      code: {type: string}, severity: {$ref: '#/components/schemas/Severity'}, image: {type: string},
      host: {type: string}, domain: {type: string}, message: {type: string},
      evidence: {type: array, items: {type: string}}, remedy: {type: string}}}
    FinishRequest: {type: object, properties: {
      force: {type: boolean}, level: {type: integer}}}
    FleetLevel: {type: object, properties: {
      level: {type: integer}, oldest: {type: integer}, writing: {type: integer}, generation: {type: integer}}}
    FleetStatus: {type: object, properties: {
      leader: {type: string}, members: {type: array, items: {$ref: '#/components/schemas/MemberStatus'}},
      level: {type: integer}}}
    Gap: {type: object, properties: {
      name: {type: string}, detail: {type: string}}}
    GuestDisks: {type: object, properties: {
      domain: {type: string}, pool: {type: string}}}
    HandOver: {type: object, properties: {
      owner: {type: string}, details: {type: object, additionalProperties: {type: string}}, asks_first: {type: boolean}}}
    HealthCheck: {type: object, properties: {
      check: {type: string}, member: {type: string}, ok: {type: boolean}, detail: {type: string}, fix: {type: string}}}
    HealthReport: {type: object, properties: {
      checks: {type: array, items: {$ref: '#/components/schemas/HealthCheck'}}, level: {type: integer}}}
    Job: {type: object, properties: {
      undone_by: {type: string},
      id: {type: string}, state: {$ref: '#/components/schemas/MoveState'}, source: {type: string},
      destination: {type: string}, method: {$ref: '#/components/schemas/Method'}, host: {type: string},
      domain: {type: string}, bytes_copied: {type: integer}, bytes_to_copy: {type: integer},
      pause_ms: {type: integer}, cutover_attempts: {type: integer}, cancellable: {type: boolean},
      work: {$ref: '#/components/schemas/Work'},
      checks: {type: array, items: {$ref: '#/components/schemas/Check'}}, notes: {type: array, items: {type: string}},
      timeline: {type: array, items: {$ref: '#/components/schemas/StateChange'}},
      waiting: {$ref: '#/components/schemas/Problem'}, error: {$ref: '#/components/schemas/Problem'},
      orders: {type: array, items: {$ref: '#/components/schemas/Order'}}, batch: {type: string},
      bandwidth: {type: integer}, hand_over: {$ref: '#/components/schemas/HandOver'},
      guests: {type: array, items: {$ref: '#/components/schemas/VolumeUser'}}, hosts_not_asked: {type: array, items: {type: string}},
      agreement: {$ref: '#/components/schemas/Agreement'},
      overlay_ms: {type: integer}, unchecked: {type: array, items: {$ref: '#/components/schemas/Gap'}},
      level: {type: integer}}}
    JobList: {type: object, properties: {
      moves: {type: array, items: {$ref: '#/components/schemas/Job'}}, next: {type: string}, level: {type: integer}}}
    Leadership: {type: object, properties: {
      leading: {type: boolean}, leader: {type: string}, url: {type: string},
      levels: {$ref: '#/components/schemas/FleetLevel'}, trouble: {$ref: '#/components/schemas/Problem'},
      authorities: {type: string}, level: {type: integer}}}
    LevelStatus: {type: object, properties: {
      writing: {type: integer}, downgrading: {type: boolean}, settled: {type: boolean},
      waiting_for: {type: array, items: {type: string}}, level: {type: integer}}}
    Limit: {type: object, properties: {
      shared: {type: boolean},
      bandwidth: {type: integer}, level: {type: integer}}}
    LoggedEvent: {type: object, properties: {
      id: {type: string},
      at: {type: string, format: date-time},
      by: {type: string},
      role: {$ref: '#/components/schemas/Role'},
      what: {type: string},
      subject: {type: string},
      request: {type: string},
      note: {type: string},
      outcome: {type: string, enum: [begun, done, refused, failed]},
      result: {type: string}}}
    MemberStatus: {type: object, properties: {
      name: {type: string}, role: {$ref: '#/components/schemas/Role'}, url: {type: string}, version: {type: string},
      deployed_by: {type: string}, online: {type: boolean}, min_level: {type: integer}, max_level: {type: integer},
      behind: {type: array, items: {type: string}}, certificate_expires: {type: string, format: date-time},
      maintenance: {type: boolean}, cutovers: {type: array, items: {type: string}}, inventory_at: {type: string, format: date-time},
      missed_moves: {type: integer}, notes: {type: array, items: {type: string}}}}
    Method: {type: string, enum: [precopy, mirror]}
    Monitor: {type: object, properties: {
      host: {type: string}, port: {type: string}}}
    MoveRequest: {type: object, properties: {
      prove: {type: boolean},
      source: {type: string}, to: {type: string}, type: {type: string}, name: {type: string},
      data_pool: {type: string}, flatten: {type: boolean}, method: {$ref: '#/components/schemas/Method'},
      max_pause_ms: {type: integer}, bandwidth: {type: integer}, verify: {$ref: '#/components/schemas/Verification'},
      adopt: {type: boolean}, credentials: {$ref: '#/components/schemas/Credentials'},
      monitors: {type: array, items: {$ref: '#/components/schemas/Monitor'}},
      hand_over: {$ref: '#/components/schemas/HandOver'}, behind_openstack: {type: boolean},
      behind_manager: {type: boolean}, vacating: {type: boolean}, undo: {type: string}, reconnect: {type: boolean},
      keep_parent: {type: string}, level: {type: integer}}}
    MoveState: {type: string, enum: [queued, planning, copying, catching-up, cutting-over, verifying, retiring, complete, backing-out, failed, cancelled, needs-attention]}
    Nothing: {type: object, properties: {
      level: {type: integer}}}
    Observations: {type: object, properties: {
      pools: {type: array, items: {type: string}}, every_host_answered: {type: boolean},
      images: {type: array, items: {$ref: '#/components/schemas/ObservedImage'}}}}
    ObservedImage: {type: object, properties: {
      image: {type: string}, exists: {type: boolean}, domains: {type: array, items: {type: string}}}}
    Order: {type: object, properties: {
      note: {type: string},
      what: {type: string}, by: {type: string}, at: {type: string, format: date-time}}}
    Pin: {type: object, properties: {
      image: {type: string}, reason: {type: string}}}
    Plan: {type: object, properties: {
      work: {$ref: '#/components/schemas/Work'},
      source: {type: string}, destination: {type: string}, data_pool: {type: string}, host: {type: string},
      domain: {type: string}, method: {$ref: '#/components/schemas/Method'}, reason: {type: string},
      bytes_to_copy: {type: integer}, space_needed: {type: integer}, space_free: {type: integer},
      shortest_pause_ms: {type: integer}, notes: {type: array, items: {type: string}}, level: {type: integer}}}
    PlannedGuest: {type: object, properties: {
      domain: {type: string}, host: {type: string}, running: {type: boolean}, disks: {type: integer}}}
    PoolNeed: {type: object, properties: {
      pool: {type: string}, copies: {type: integer}, overlays: {type: integer}, retired: {type: integer},
      free: {type: integer}}}
    Problem: {type: object, properties: {
      code: {type: string}, message: {type: string}, remedy: {type: string}}}
    PurgeReport: {type: object, properties: {
      sources: {type: array, items: {$ref: '#/components/schemas/PurgedSource'}}, level: {type: integer}}}
    PurgeRequest: {type: object, properties: {
      dry_run: {type: boolean}, now: {type: boolean}, pool: {type: string},
      ids: {type: array, items: {type: string}}, level: {type: integer}}}
    PurgedSource: {type: object, properties: {
      image: {type: string}, image_id: {type: string}, move: {type: string}, removed: {type: boolean},
      failed: {type: boolean}, detail: {type: string}, bytes_freed: {type: integer}}}
    RecoverRequest: {type: object, properties: {
      keep: {type: string, enum: [source, overlay, destination]}, level: {type: integer}}}
    Refusals: {type: object, properties: {
      first: {$ref: '#/components/schemas/Problem'}, volumes: {type: integer},
      examples: {type: array, items: {type: string}}}}
    Repair: {type: object, properties: {
      finding: {$ref: '#/components/schemas/Finding'}, outcome: {$ref: '#/components/schemas/RepairOutcome'},
      steps: {type: array, items: {type: string}}, note: {type: string}}}
    RepairOutcome: {type: string, enum: [planned, done, refused, failed]}
    RepairReport: {type: object, properties: {
      repairs: {type: array, items: {$ref: '#/components/schemas/Repair'}}, level: {type: integer}}}
    RepairRequest: {type: object, properties: {
      filter: {$ref: '#/components/schemas/AuditFilter'}, act: {type: boolean}, level: {type: integer}}}
    Reschedule: {type: object, properties: {
      window: {type: string},
      level: {type: integer}}}
    Role: {type: string, enum: [coordinator, agent, admin, read-only, workflow, joining, operator]}
    Severity: {type: string, enum: [ok, warning, unknown, critical]}
    StateChange: {type: object, properties: {
      state: {$ref: '#/components/schemas/MoveState'}, at: {type: string, format: date-time}}}
    StateMove: {type: object, properties: {
      to: {type: string},
      level: {type: integer}}}
    StatePlace: {type: object, properties: {
      pool: {type: string},
      level: {type: integer}}}
    TokenReply: {type: object, properties: {
      token: {type: string}, expires: {type: string, format: date-time}, level: {type: integer}}}
    TokenRequest: {type: object, properties: {
      name: {type: string}, role: {$ref: '#/components/schemas/Role'}, lifetime_ms: {type: integer},
      more_names: {type: array, items: {type: string}}, level: {type: integer}}}
    UpgradeRequest: {type: object, properties: {
      to: {type: string}, level: {type: integer}}}
    UpgradeState: {type: string, enum: [none, running, blocked, paused, stopped, done]}
    UpgradeStatus: {type: object, properties: {
      state: {$ref: '#/components/schemas/UpgradeState'}, target: {type: string}, step: {type: string},
      remaining: {type: array, items: {type: string}}, error: {$ref: '#/components/schemas/Problem'},
      level: {type: integer}}}
    User: {type: object, properties: {
      name: {type: string},
      role: {$ref: '#/components/schemas/Role'},
      expires: {type: string, format: date-time}}}
    UserList: {type: object, properties: {
      users: {type: array, items: {$ref: '#/components/schemas/User'}},
      level: {type: integer}}}
    Verdict: {type: string, enum: [safe, unknown, needed]}
    Verification: {type: string, enum: [standard, full]}
    VolumeUser: {type: object, properties: {
      domain: {type: string}, host: {type: string}, running: {type: boolean}}}
    Waits: {type: object, properties: {
      first: {$ref: '#/components/schemas/Problem'},
      volumes: {type: integer}}}
    WholeCluster: {type: object, properties: {
      from: {type: string},
      to: {type: string},
      pools: {type: object, additionalProperties: {type: string}}}}
    Work: {type: string, enum: [move, reconnect, follow, prove]}
    Workflow: {type: object, properties: {
      name: {type: string}, details: {type: object, additionalProperties: {type: string}}, lasts_ms: {type: integer}, level: {type: integer}}}
    WorkflowList: {type: object, properties: {
      workflows: {type: array, items: {$ref: '#/components/schemas/Workflow'}}, listening_ms: {type: integer},
      level: {type: integer}}}
