// scripts/specs writes this from proto/.

/**
 * @typedef {object} Events
 * @property {FileCreated} file_created
 * @property {FileRenamed} file_renamed
 * @property {FileMoved} file_moved
 * @property {FileDeleted} file_deleted
 * @property {FolderCreated} folder_created
 * @property {FolderRenamed} folder_renamed
 * @property {FolderMoved} folder_moved
 * @property {FolderDeleted} folder_deleted
 * @property {JobRunStarted} job_run_started
 * @property {JobRunProgress} job_run_progress
 * @property {JobRunEnded} job_run_ended
 * @property {AuthzChanged} authz_changed
 * @property {MemberChange} member_joined
 * @property {MemberChange} member_left
 * @property {ConnectionOpened} connection_opened
 * @property {ConnectionClosed} connection_closed
 * @property {Poke} notification_received
 * @property {Poke} notifications_changed
 */

/**
 * @typedef {object} FileCreated
 * @property {string} file_id
 * @property {string} name
 * @property {string} parent_id
 * @property {string} actor
 */

/**
 * @typedef {object} FileRenamed
 * @property {string} file_id
 * @property {string} old_name
 * @property {string} new_name
 * @property {string} parent_id
 * @property {string} actor
 */

/**
 * @typedef {object} FileMoved
 * @property {string} file_id
 * @property {string} name
 * @property {string} from
 * @property {string} to
 * @property {string} actor
 */

/**
 * @typedef {object} FileDeleted
 * @property {string} file_id
 * @property {string} parent_id
 * @property {string} actor
 */

/**
 * @typedef {object} FolderCreated
 * @property {string} folder_id
 * @property {string} name
 * @property {string} parent_id
 * @property {string} actor
 */

/**
 * @typedef {object} FolderRenamed
 * @property {string} folder_id
 * @property {string} old_name
 * @property {string} new_name
 * @property {string} parent_id
 * @property {string} actor
 */

/**
 * @typedef {object} FolderMoved
 * @property {string} folder_id
 * @property {string} name
 * @property {string} from
 * @property {string} to
 * @property {string} actor
 */

/**
 * @typedef {object} FolderDeleted
 * @property {string} folder_id
 * @property {string} parent_id
 * @property {string} actor
 */

/**
 * @typedef {object} JobRunStarted
 * @property {string} name
 * @property {string | null} started_at
 * @property {string} actor
 */

/**
 * @typedef {object} JobRunProgress
 * @property {string} name
 * @property {number} step
 * @property {number} total
 * @property {string} message
 */

/**
 * @typedef {object} JobRunEnded
 * @property {string} name
 * @property {boolean} success
 * @property {string} reason
 * @property {string | null} ended_at
 */

/**
 * @typedef {object} AuthzChanged
 * @property {Array<string>} affected_folders
 * @property {Array<string>} affected_resources
 */

/**
 * @typedef {object} MemberChange
 * @property {string} user
 * @property {string} connection
 * @property {number} count
 */

/**
 * @typedef {object} ConnectionOpened
 * @property {string | null} user
 * @property {string} connection
 * @property {boolean} restored
 */

/**
 * @typedef {object} ConnectionClosed
 * @property {string | null} user
 * @property {string} connection
 * @property {string} reason
 */

/** @typedef {Record<string, never>} Poke */

/**
 * @typedef {object} Payloads
 * @property {ShareGranted} share_granted
 * @property {NewLoginFromNewDevice} new_login_from_new_device
 * @property {JobCompletedForYou} job_completed_for_you
 * @property {StorageQuotaThreshold} storage_quota_threshold
 */

/**
 * @typedef {object} ShareGranted
 * @property {string | null} granter_id
 * @property {string} resource_type
 * @property {string} resource_id
 * @property {string | null} resource_name
 * @property {string | null} resource_path
 * @property {string | null} navigate_folder_id
 * @property {string} role
 * @property {string | null} expires_at
 */

/**
 * @typedef {object} NewLoginFromNewDevice
 * @property {string} device
 * @property {string | null} ip_address
 * @property {string | null} location
 * @property {string | null} signed_in_at
 */

/**
 * @typedef {object} JobCompletedForYou
 * @property {string} name
 * @property {boolean} success
 * @property {string | null} message
 * @property {string | null} url
 */

/**
 * @typedef {object} StorageQuotaThreshold
 * @property {number} used_bytes
 * @property {number} quota_bytes
 * @property {number} threshold_percent
 */

export {};
