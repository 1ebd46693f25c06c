//! NFSv3, MOUNT and portmap over sandfs workspaces.
